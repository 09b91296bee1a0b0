add_executable(test_gguf_parse parse.c)
target_include_directories(test_gguf_parse PRIVATE ..)
target_link_libraries(test_gguf_parse PRIVATE anymul_internal cmocka)
add_test(NAME gguf_parse COMMAND test_gguf_parse)

add_test(NAME gguf_metadata
         COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(gguf_metadata PROPERTIES
                     ENVIRONMENT ANYMUL_COMMAND=$<TARGET_FILE:anymul_command>)
