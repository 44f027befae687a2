executable(
  'pgrt-webhooks',
  'address.cc', 'endpoint.cc', 'http_client.cc', 'main.cc', 'message.cc', 'sender.cc', 'target.cc',
  include_directories: example_includes,
  dependencies: [
    example_cpp_deps,
    dependency('libcurl', version: '>=7.87', required: examples, disabler: true),
    dependency('libcrypto', required: examples, disabler: true),
    dependency('simdjson', include_type: 'system'),
  ],
)
