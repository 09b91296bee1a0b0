if(NOT ANYMUL_VULKAN)
  return()
endif()
find_library(ANYMUL_VULKAN_LOADER vulkan HINTS $ENV{VULKAN_SDK}/lib REQUIRED)

add_library(test_engine STATIC engine.c sample.c interposer.c)
target_include_directories(test_engine PUBLIC . ..)
target_link_libraries(test_engine PUBLIC anymul_check cmocka ${ANYMUL_VULKAN_LOADER})
target_link_options(test_engine INTERFACE
  LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=anymul_library_find
  LINKER:--undefined=interposer)

foreach(name embedding self_test)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE test_engine)
  add_validated_test(vulkan.${name} test_${name})
endforeach()

# The layers' startup message shows that add_validated_test() loads them.
add_executable(vulkan_engine ${PROJECT_SOURCE_DIR}/examples/vulkan_engine.c)
target_link_libraries(vulkan_engine PRIVATE anymul_internal ${ANYMUL_VULKAN_LOADER})
add_validated_test(vulkan.example vulkan_engine)
set_property(TEST vulkan.example APPEND PROPERTY ENVIRONMENT VK_LAYER_REPORT_FLAGS=error,warn,info)
set_property(TEST vulkan.example PROPERTY PASS_REGULAR_EXPRESSION
             "Validation Layer Active.*\n10 20 30\n100 200 300\n")
