project('consumer', 'c', 'cpp', default_options: ['cpp_std=c++20'])

executable('hello_c', 'hello.c', dependencies: dependency('pgrt'))
executable('hello_cpp', 'hello.cc', dependencies: dependency('pgrt-cpp'))
