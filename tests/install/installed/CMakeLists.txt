cmake_minimum_required(VERSION 3.21)
project(uses_installed_anymul C)

add_executable(app first_multiply.c)
find_package(anymul 0.1 REQUIRED)
target_link_libraries(app PRIVATE anymul::anymul) # or anymul::static

add_executable(static_app first_multiply.c)
target_link_libraries(static_app PRIVATE anymul::static)
