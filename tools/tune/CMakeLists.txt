add_library(anymul_tune STATIC search.c)
target_include_directories(anymul_tune PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(anymul_tune PUBLIC anymul_internal)
