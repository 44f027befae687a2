test_sources += files('exact_values_test.cc', 'images_test.cc')
