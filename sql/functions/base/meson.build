sql_functions += files(
  'callers.sql',
  'locks.sql',
  'records.sql',
  'requirements.sql',
  'snapshots.sql',
)
