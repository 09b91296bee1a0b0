find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(first_multiply ${PROJECT_SOURCE_DIR}/examples/first_multiply.c)
target_link_libraries(first_multiply PRIVATE anymul_internal)

add_executable(test_cli_text test_text.c)
target_include_directories(test_cli_text PRIVATE ..)
target_link_libraries(test_cli_text PRIVATE anymul_tools_common cmocka)
add_test(NAME cli_text COMMAND test_cli_text)

add_executable(anymul_fault_injector fault_injector.c $<TARGET_OBJECTS:anymul_command>)
target_link_libraries(anymul_fault_injector PRIVATE anymul_cli)
target_link_options(anymul_fault_injector PRIVATE
                    LINKER:--wrap=anymul_map_file,--wrap=anymul_search,--wrap=fsync)

set(environment
    ANYMUL_TEST_BUILD=$<TARGET_FILE_DIR:anymul_command>
    "ANYMUL_TEST_BACKENDS=$<$<BOOL:${ANYMUL_VULKAN}>:vulkan> $<$<BOOL:${ANYMUL_WEBGPU}>:webgpu>")
file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module ${modules})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "cli_\\1" name ${module})
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider ${module})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
