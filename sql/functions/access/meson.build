sql_functions += files(
  'access.sql',
)
