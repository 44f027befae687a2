sql_functions += files(
  'grants.sql',
  'privileges.sql',
  'repair.sql',
  'status.sql',
  'table_records.sql',
)
