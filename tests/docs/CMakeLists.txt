add_test(NAME docs.pages
         COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})

# Holds the code in the docs that no example does.
add_executable(test_snippets snippets.c)
target_include_directories(test_snippets PRIVATE ..)
target_link_libraries(test_snippets PRIVATE anymul_internal cmocka)
add_test(NAME docs.snippets COMMAND test_snippets)
