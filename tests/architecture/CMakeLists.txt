add_test(NAME architecture COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
                                   ${CMAKE_CURRENT_SOURCE_DIR})
