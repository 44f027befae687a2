test_sources += files(
  'bad_input_test.cc',
  'changes_test.cc',
  'context_test.cc',
  'filters_test.cc',
  'install_test.cc',
  'lifetime_test.cc',
  'marks_test.cc',
  'ordering_test.cc',
  'own_writes_test.cc',
  'paging_test.cc',
  'stream_test.cc',
  'subscribable_test.cc',
)
