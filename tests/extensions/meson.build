test_sources += files('images_test.cc')
