test_sources += files(
  'audience_test.cc',
  'backlog_test.cc',
  'index_test.cc',
  'lane_queue_test.cc',
  'lanes_test.cc',
  'ledger_test.cc',
  'live_rows_test.cc',
  'position_test.cc',
  'queues_test.cc',
  'quota_test.cc',
  'samples.cc',
  'subscriber_state_test.cc',
)
