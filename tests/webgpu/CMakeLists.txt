if(NOT ANYMUL_WEBGPU)
  return()
endif()

add_executable(test_webgpu_template test_template.c)
add_executable(test_webgpu_variants test_variants.c engine.c ../plan/devices.c)
add_executable(test_webgpu_embedding test_embedding.c engine.c)
add_executable(test_webgpu_core_limits test_core_limits.c engine.c)
add_executable(test_webgpu_loss test_loss.c engine.c)
foreach(name template variants embedding core_limits loss)
  target_include_directories(test_webgpu_${name} PRIVATE ..)
  target_link_libraries(test_webgpu_${name} PRIVATE anymul_check cmocka)
  add_test(NAME webgpu.${name} COMMAND test_webgpu_${name})
endforeach()
# It takes longest, so it starts early, but after the suite has left most of its shaders in
# lavapipe's cache: the sanitizer would slow compiling them.
set_tests_properties(webgpu.core_limits PROPERTIES COST 1000
                     DEPENDS "conformance.webgpu.suite.1;conformance.webgpu.suite.2")

add_executable(webgpu_engine ${PROJECT_SOURCE_DIR}/examples/webgpu_engine.c)
target_link_libraries(webgpu_engine PRIVATE anymul_internal)
add_test(NAME webgpu.example COMMAND webgpu_engine)
set_property(TEST webgpu.example PROPERTY PASS_REGULAR_EXPRESSION "300 100 200\n600 400 500\n")
