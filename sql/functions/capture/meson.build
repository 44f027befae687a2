sql_functions += files(
  'capture_code.sql',
  'problems.sql',
  'row_filters.sql',
  'subscribable.sql',
  'table_changes.sql',
  'triggers.sql',
)
