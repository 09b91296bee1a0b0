add_executable(reference_solve solve.c)
target_link_libraries(reference_solve PRIVATE anymul_internal)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME reference.numpy
         COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(reference.numpy PROPERTIES
                     ENVIRONMENT REFERENCE_SOLVE=$<TARGET_FILE:reference_solve>)
