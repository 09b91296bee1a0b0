# These use the mock engine and the interposer of tests/vulkan. Injected faults, NULL arguments,
# lifetimes and threads are tested for graphs and problems together, in tests/robustness.
if(NOT ANYMUL_VULKAN)
  return()
endif()

function(add_graph_executable name)
  add_executable(test_graph_${name} test_${name}.c ${ARGN})
  target_link_libraries(test_graph_${name} PRIVATE test_engine)
endfunction()

add_graph_executable(execution)
add_graph_executable(vulkan)
add_graph_executable(cache_file)
add_graph_executable(warming ../plan/devices.c)
add_graph_executable(random random_graph.c)
target_link_options(test_graph_warming PRIVATE LINKER:--wrap=pthread_create)

add_validated_test(graph.execution.vulkan test_graph_execution vulkan)
add_validated_test(graph.random.vulkan test_graph_random vulkan)
add_validated_test(graph.vulkan test_graph_vulkan)
add_validated_test(graph.cache_file test_graph_cache_file)
add_test(NAME graph.warming COMMAND test_graph_warming)

if(ANYMUL_WEBGPU)
  add_graph_executable(webgpu ../webgpu/engine.c)
  target_link_options(test_graph_webgpu PRIVATE LINKER:--wrap=wgpuQueueSubmit
                      LINKER:--wrap=wgpuDeviceCreateBindGroup,--wrap=wgpuDeviceCreateComputePipeline)
  add_test(NAME graph.execution.webgpu COMMAND test_graph_execution webgpu)
  add_test(NAME graph.random.webgpu COMMAND test_graph_random webgpu)
  add_test(NAME graph.webgpu COMMAND test_graph_webgpu)
endif()
