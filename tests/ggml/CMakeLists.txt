# The ggml back end inside llama.cpp. Tests with the label "long" take too long for CI.
if(NOT ANYMUL_LLAMA_SOURCE)
  return()
endif()
set(ANYMUL_TEST_MODELS "" CACHE PATH "The directory that tests/ggml/make-models.sh filled")
set(plugin $<TARGET_FILE:ggml-anymul>)
set(text ${ANYMUL_LLAMA_SOURCE}/CONTRIBUTING.md)

enable_language(CXX)
find_package(Threads REQUIRED)
add_executable(test-backend-ops ${ANYMUL_LLAMA_SOURCE}/tests/test-backend-ops.cpp)
target_compile_features(test-backend-ops PRIVATE cxx_std_17)
target_compile_options(test-backend-ops PRIVATE -w -O1)
target_link_libraries(test-backend-ops PRIVATE llama::ggml Threads::Threads)
set_target_properties(test-backend-ops PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # not ours to lint
set(backend_ops ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/backend_ops.py)
foreach(selection subset all)
  add_test(NAME ggml_operations_${selection} COMMAND ${backend_ops} ${selection}
           $<TARGET_FILE:test-backend-ops> ${plugin} ${ANYMUL_LLAMA_LIBRARIES})
endforeach()
set_tests_properties(ggml_operations_all PROPERTIES LABELS long TIMEOUT 0)

add_executable(test_ggml_buffers test_buffers.c)
target_include_directories(test_ggml_buffers PRIVATE ..)
target_link_libraries(test_ggml_buffers PRIVATE llama::ggml cmocka)
add_test(NAME ggml_buffers COMMAND test_ggml_buffers ${plugin})

add_executable(test_ggml_model test_model.c)
target_include_directories(test_ggml_model PRIVATE ..)
target_link_libraries(test_ggml_model PRIVATE llama_session cmocka m)

add_test(NAME ggml_random_model_file COMMAND random_model random.gguf 2 512)
add_test(NAME ggml_random_model
         COMMAND test_ggml_model random.gguf ${ANYMUL_LLAMA_LIBRARIES} ${plugin} ${text} 2)
add_test(NAME ggml_speed COMMAND llama_speed random.gguf ${ANYMUL_LLAMA_LIBRARIES} ${plugin} 1 2)
set_tests_properties(ggml_random_model_file PROPERTIES FIXTURES_SETUP random_model)
set_tests_properties(ggml_random_model ggml_speed PROPERTIES FIXTURES_REQUIRED random_model)
set_tests_properties(ggml_speed PROPERTIES
                     PASS_REGULAR_EXPRESSION "\\| Generation \\|[-0-9. |]* 15 \\| ")

if(ANYMUL_TEST_MODELS)
  foreach(type Q4_K_M Q8_0)
    add_test(NAME ggml_smollm2_${type}
             COMMAND test_ggml_model ${ANYMUL_TEST_MODELS}/smollm2-${type}.gguf
                     ${ANYMUL_LLAMA_LIBRARIES} ${plugin} ${text} 16)
    set_tests_properties(ggml_smollm2_${type} PROPERTIES LABELS "long;model" TIMEOUT 0)
  endforeach()
endif()

# On lavapipe the matrix tiers are slow, so only the tests below use them.
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT ANYMUL_MAX_TIER=tiled)

add_library(ggml_forced_tier MODULE forced_tier.c)
target_link_libraries(ggml_forced_tier PRIVATE ggml_anymul_objects anymul_check)
target_link_options(ggml_forced_tier PRIVATE LINKER:--wrap=anymul_run)
set(forced_plugin $<TARGET_FILE:ggml_forced_tier>)
foreach(tier staged direct)
  add_test(NAME ggml_operations_${tier} COMMAND ${backend_ops} batched
           $<TARGET_FILE:test-backend-ops> ${forced_plugin} ${ANYMUL_LLAMA_LIBRARIES})
  add_test(NAME ggml_random_model_${tier}
           COMMAND test_ggml_model random.gguf ${ANYMUL_LLAMA_LIBRARIES} ${forced_plugin} ${text} 1)
  set_tests_properties(ggml_operations_${tier} ggml_random_model_${tier}
                       PROPERTIES ENVIRONMENT ANYMUL_MAX_TIER=${tier})
  set_tests_properties(ggml_random_model_${tier} PROPERTIES FIXTURES_REQUIRED random_model)
endforeach()

foreach(variable ANYMUL_DEVICE ANYMUL_MAX_TIER)
  add_test(NAME ggml_bad_${variable} COMMAND test_ggml_buffers ${plugin})
  set_tests_properties(ggml_bad_${variable} PROPERTIES ENVIRONMENT ${variable}=1x
                       PASS_REGULAR_EXPRESSION "anymul: ${variable} \\('1x'\\) must be.*has no device")
endforeach()
