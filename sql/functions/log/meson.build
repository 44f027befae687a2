sql_functions += files(
  'append.sql',
  'epochs.sql',
  'maintenance.sql',
  'pages.sql',
  'whole_log.sql',
)
