find_package(Python3 REQUIRED COMPONENTS Interpreter)

find_path(ANYMUL_CMOCKA_HEADERS cmocka.h REQUIRED)
find_library(ANYMUL_CMOCKA_LIBRARY cmocka REQUIRED)
add_library(cmocka UNKNOWN IMPORTED)
set_target_properties(cmocka PROPERTIES IMPORTED_LOCATION ${ANYMUL_CMOCKA_LIBRARY}
                      INTERFACE_INCLUDE_DIRECTORIES ${ANYMUL_CMOCKA_HEADERS})

# A test that runs under Vulkan's validation layers, whose messages leave the exit status alone.
function(add_validated_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
               VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_REPORT_FLAGS=error,warn
               VK_LAYER_VALIDATE_SYNC=1 VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC=1)
  set_property(TEST ${name} PROPERTY FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)|Sanitizer")
endfunction()

# Each directory tests one part of the project.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(directory ${suite} DIRECTORY)
  add_subdirectory(${directory})
endforeach()
