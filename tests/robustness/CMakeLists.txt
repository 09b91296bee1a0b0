# These use the engine and the interposer of tests/vulkan.
if(NOT ANYMUL_VULKAN)
  return()
endif()

foreach(name failures lifetime load null staging threads)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE test_engine)
endforeach()

add_validated_test(robustness.null test_null)
add_validated_test(robustness.failures.vulkan test_failures vulkan)
# It creates the same pipelines hundreds of times, and other tests validate their shaders.
set_property(TEST robustness.failures.vulkan APPEND PROPERTY ENVIRONMENT
             VK_LAYER_CHECK_SHADERS=0 VK_LAYER_VALIDATE_SYNC=0)

set(backends vulkan)
if(ANYMUL_WEBGPU)
  target_sources(test_failures PRIVATE webgpu_fault_injector.c)
  target_link_options(test_failures PRIVATE LINKER:--wrap=wgpuDevicePopErrorScope)
  add_test(NAME robustness.failures.webgpu COMMAND test_failures webgpu)
  list(APPEND backends webgpu)
endif()

# ThreadSanitizer does not mix with AddressSanitizer, so it has a build of its own.
add_test(NAME robustness.threads.build
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${PROJECT_SOURCE_DIR} threads
                 --build-generator ${CMAKE_GENERATOR} --build-noclean --build-target test_threads
                 --build-options -DANYMUL_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug
                 -DANYMUL_WEBGPU=${ANYMUL_WEBGPU})
set_tests_properties(robustness.threads.build PROPERTIES FIXTURES_SETUP threads)

foreach(backend ${backends})
  add_test(NAME robustness.lifetime.${backend} COMMAND test_lifetime ${backend})
  add_test(NAME robustness.staging.${backend} COMMAND test_staging ${backend})
  add_test(NAME robustness.load.${backend} COMMAND test_load ${backend} 2000 10)
  add_test(NAME robustness.threads.${backend}
           COMMAND ${CMAKE_CURRENT_BINARY_DIR}/threads/test_threads ${backend})
  set_tests_properties(robustness.threads.${backend} PROPERTIES FIXTURES_REQUIRED threads
                       ENVIRONMENT TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/driver_races.supp)
endforeach()
