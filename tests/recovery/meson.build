test_sources += files(
  'backpressure_test.cc',
  'devices_test.cc',
  'epochs_test.cc',
  'fixtures.cc',
  'initial_test.cc',
  'monitoring_test.cc',
  'network_test.cc',
  'permanent_test.cc',
  'plain_sql_test.cc',
  'resume_test.cc',
  'retention_test.cc',
  'unacknowledged_test.cc',
)
