cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES C)

find_package(stint REQUIRED)
add_executable(example example.c)
target_link_libraries(example PRIVATE stint::stint)
