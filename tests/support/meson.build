test_sources += files(
  'check.cc',
  'cluster.cc',
  'connection.cc',
  'consumer.cc',
  'database.cc',
  'json.cc',
  'pooler.cc',
  'port.cc',
  'process.cc',
  'proxy.cc',
  'replica.cc',
  'writers.cc',
)
