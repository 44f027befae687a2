sql_functions += files(
  'grants.sql',
  'status.sql',
)
