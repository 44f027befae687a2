cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(PkgConfig REQUIRED)
pkg_check_modules(PGRT REQUIRED IMPORTED_TARGET pgrt)
pkg_check_modules(PGRT_CPP REQUIRED IMPORTED_TARGET pgrt-cpp)

add_executable(hello_c hello.c)
target_link_libraries(hello_c PkgConfig::PGRT)
add_executable(hello_cpp hello.cc)
target_link_libraries(hello_cpp PkgConfig::PGRT_CPP)
