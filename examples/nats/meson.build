executable(
  'pgrt-nats',
  'broker.cc', 'main.cc', 'message.cc',
  include_directories: example_includes,
  dependencies: [
    example_cpp_deps,
    dependency('libnats', version: '>=3.4', required: examples, disabler: true),
    dependency('simdjson', include_type: 'system'),
  ],
)
