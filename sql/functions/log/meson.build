sql_functions += files(
  'append.sql',
  'bell.sql',
  'epochs.sql',
  'maintenance.sql',
  'pages.sql',
  'whole_log.sql',
)
