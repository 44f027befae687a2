test_sources += files(
  'concerns_test.cc',
  'fingerprint_test.cc',
  'hints_test.cc',
  'reads_test.cc',
  'source_stage.cc',
  'view_subscriptions_test.cc',
)
