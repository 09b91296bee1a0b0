find_package(Python3 REQUIRED COMPONENTS Interpreter)

# fuzz_NAME is a libFuzzer program if ANYMUL_SANITIZE includes fuzzer-no-link. In any build, a test
# runs it on the inputs that inputs.py keeps under NAME.
function(add_fuzz_target name)
  add_executable(fuzz_${name} ${name}.c)
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN} anymul_internal)
  if(ANYMUL_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
  endif()
  add_test(NAME fuzz_${name} COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/inputs.py
           ${name} ${CMAKE_CURRENT_BINARY_DIR}/${name} $<TARGET_FILE:fuzz_${name}>)
  set_tests_properties(fuzz_${name} PROPERTIES
                       ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli)
endfunction()

add_fuzz_target(gguf)
add_fuzz_target(npy anymul_cli)
add_fuzz_target(tuning)
