include(../libraries.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(anymul_cli STATIC ${sources})
target_link_libraries(anymul_cli PUBLIC anymul_bench anymul_tune)

add_executable(anymul_command main.c)
set_target_properties(anymul_command PROPERTIES OUTPUT_NAME anymul)
target_link_libraries(anymul_command PRIVATE anymul_cli)
