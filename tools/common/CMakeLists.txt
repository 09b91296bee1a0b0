add_library(anymul_tools_common STATIC numbers.c text.c)
target_include_directories(anymul_tools_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(anymul_tools_common PUBLIC anymul_internal)
