sql_functions += files(
  'plain_reader.sql',
)
