capi_sources = files(
  'admin.cc',
  'batch.cc',
  'device.cc',
  'guard.cc',
  'options.cc',
  'stream.cc',
  'subscription.cc',
  'text.cc',
)
