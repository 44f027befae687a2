sql_functions += files(
  'callable.sql',
  'delays.sql',
  'devices.sql',
  'leases.sql',
  'service.sql',
  'subscriptions.sql',
)
