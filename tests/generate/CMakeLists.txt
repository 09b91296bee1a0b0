add_executable(generate ${PROJECT_SOURCE_DIR}/examples/generate.c)
target_link_libraries(generate PRIVATE anymul_internal)

add_executable(generate_traced ${PROJECT_SOURCE_DIR}/examples/generate.c trace.c)
target_link_libraries(generate_traced PRIVATE anymul_internal)
target_link_options(generate_traced PRIVATE
                    LINKER:--wrap=anymul_device_open,--wrap=anymul_graph_run,--wrap=wgpuQueueSubmit)

function(add_generate_test name module backend)
  set(command ${CMAKE_COMMAND} -E env
      GENERATE=$<TARGET_FILE:generate_traced> GENERATE_BACKEND=${backend} ${ARGN}
      ${Python3_EXECUTABLE} -B -m pytest -q -s -p no:cacheprovider
      ${CMAKE_CURRENT_SOURCE_DIR}/${module})
  if(name STREQUAL vulkan)
    add_validated_test(generate.${name} ${command})
  else()
    add_test(NAME generate.${name} COMMAND ${command})
  endif()
endfunction()

if(ANYMUL_VULKAN)
  add_generate_test(vulkan test_random_model.py vulkan)
endif()
if(ANYMUL_WEBGPU)
  add_generate_test(webgpu test_random_model.py webgpu)
endif()
if(ANYMUL_VULKAN AND ANYMUL_TEST_MODELS)
  add_generate_test(smollm2 test_smollm2.py vulkan
                    GENERATE_MODEL=${ANYMUL_TEST_MODELS}/smollm2-Q4_K_M.gguf)
  set_tests_properties(generate.smollm2 PROPERTIES LABELS "long;model" TIMEOUT 0)
endif()
