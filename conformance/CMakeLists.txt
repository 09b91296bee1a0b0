# The conformance suite and its random data, for the command and the tests.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(anymul_check STATIC ${sources})
target_link_libraries(anymul_check PUBLIC anymul_internal)
target_include_directories(anymul_check PUBLIC ${PROJECT_SOURCE_DIR})
