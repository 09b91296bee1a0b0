add_executable(test_tune_file test_file.c ../plan/devices.c)
add_executable(test_tune_search test_search.c ../plan/devices.c)
add_executable(test_tune_device test_device.c)
foreach(name file search device)
  target_include_directories(test_tune_${name} PRIVATE .. ../plan)
  target_link_libraries(test_tune_${name} PRIVATE anymul_tune anymul_check cmocka)
  add_test(NAME tune.${name} COMMAND test_tune_${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()

add_test(NAME tune.command COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider
                                   -p conftest ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST tune.command PROPERTY ENVIRONMENT
             PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli
             ANYMUL_TEST_BUILD=$<TARGET_FILE_DIR:anymul_command>
             "ANYMUL_TEST_BACKENDS=$<$<BOOL:${ANYMUL_VULKAN}>:vulkan> $<$<BOOL:${ANYMUL_WEBGPU}>:webgpu>")
