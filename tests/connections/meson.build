test_sources += files(
  'backends_test.cc',
  'dial_test.cc',
  'tls_test.cc',
)
configure_file(input: 'tls_proxy.py', output: 'tls_proxy.py', copy: true)
