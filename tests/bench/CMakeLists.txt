foreach(name timer node_operands)
  add_executable(test_bench_${name} test_${name}.c)
  target_include_directories(test_bench_${name} PRIVATE ..)
  target_link_libraries(test_bench_${name} PRIVATE anymul_bench cmocka)
  add_test(NAME bench_${name} COMMAND test_bench_${name})
endforeach()

function(add_bench_test name)
  add_test(NAME bench_${name} COMMAND ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider
                                      ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_property(TEST bench_${name} PROPERTY ENVIRONMENT
               ANYMUL_TEST_BUILD=$<TARGET_FILE_DIR:anymul_command> ${ARGN})
endfunction()

add_bench_test(command)
add_bench_test(report)
if(ANYMUL_LLAMA_SOURCE)
  # ggml uses a software device only if it is listed. Its matrix shaders compile slowly there.
  add_bench_test(ggml_peer ANYMUL_TEST_LLAMA=${ANYMUL_LLAMA_LIBRARIES} GGML_VK_VISIBLE_DEVICES=0
                 GGML_VK_DISABLE_COOPMAT=1)
endif()
