sql_functions += files(
  'rows.sql',
)
