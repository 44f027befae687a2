test_sources += files(
  'backends_test.cc',
  'dial_test.cc',
  'pool_test.cc',
  'tls_test.cc',
)
test_sources += import('fs').copyfile('tls_proxy.py')
