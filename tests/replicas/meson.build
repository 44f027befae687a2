test_sources += files(
  'failures_test.cc',
  'fleet.cc',
  'partitions_test.cc',
  'processes_test.cc',
  'replace_test.cc',
  'sharing_test.cc',
)
