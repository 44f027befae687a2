sql_functions += files(
  'callable.sql',
  'delays.sql',
  'devices.sql',
  'subscriptions.sql',
)
