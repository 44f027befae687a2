test_sources += files(
  'column_types.cc',
  'conditions.cc',
  'differential_test.cc',
  'input_test.cc',
  'limits_test.cc',
  'operators_test.cc',
  'sql_text_test.cc',
  'trial.cc',
  'where_sql_test.cc',
)
