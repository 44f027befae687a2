sql_functions += files(
  'locks.sql',
  'requirements.sql',
  'snapshots.sql',
)
