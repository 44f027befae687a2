test_sources += files(
  'access_differential_test.cc',
  'access_stage.cc',
  'column_privileges_test.cc',
  'least_privilege_test.cc',
  'live_changes_test.cc',
  'noticing_test.cc',
  'policy_lookups_test.cc',
  'policy_meaning_test.cc',
  'remembering_test.cc',
  'row_security_test.cc',
  'subscribing_test.cc',
)
