test_sources += files(
  'copies_test.cc',
  'privileges_test.cc',
  'shop.cc',
  'wipes_test.cc',
)
