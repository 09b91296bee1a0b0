foreach(name pack types)
  add_executable(test_${name} test_${name}.c)
  target_include_directories(test_${name} PRIVATE ..)
  target_link_libraries(test_${name} PRIVATE anymul_internal cmocka)
  add_test(NAME format.${name} COMMAND test_${name})
endforeach()
target_sources(test_pack PRIVATE unpack.c)

add_executable(format_convert convert.c)
target_link_libraries(format_convert PRIVATE anymul_internal)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME format.values
         COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(format.values PROPERTIES
                     ENVIRONMENT FORMAT_CONVERT=$<TARGET_FILE:format_convert>)

# Prints the table in docs/types.md.
add_executable(format_table table.c)
target_link_libraries(format_table PRIVATE anymul_internal)
