file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(anymul_bench STATIC ${sources})
target_link_libraries(anymul_bench PUBLIC anymul_tools_common anymul_check)
