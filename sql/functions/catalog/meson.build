sql_functions += files(
  'json_casts.sql',
  'names.sql',
  'types.sql',
)
