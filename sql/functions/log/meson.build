sql_functions += files(
  'epochs.sql',
  'log.sql',
  'maintenance.sql',
)
