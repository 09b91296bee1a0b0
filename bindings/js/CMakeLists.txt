# The WebAssembly modules. scripts/build.js lists their exports, and runs this through emcmake.
cmake_minimum_required(VERSION 3.21)
project(anymul_js LANGUAGES C)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
set(CMAKE_EXECUTABLE_SUFFIX .wasm)
add_compile_options(-std=c11 -Wall -Wextra -ffp-contract=off -msimd128)
include_directories(${root}include ${root}src ${root})
add_link_options(-Wno-version-check --no-entry -sSTANDALONE_WASM -sMALLOC=emmalloc
                 -sALLOW_MEMORY_GROWTH -sINITIAL_HEAP=1MB)

# Adds the C files below the repository's directories in ARGN.
function(add_sources target optimization)
  foreach(directory ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}${directory}/*.c)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS ${optimization})
  endforeach()
endfunction()

function(add_module name)
  set(exports ${PROJECT_BINARY_DIR}/${name}_exports.txt)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE anymul_internal)
  target_link_options(${name} PRIVATE -sEXPORTED_FUNCTIONS=@${exports} ${ARGN})
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports} SUFFIX .wasm)
endfunction()

# Speed is worth its bytes only where weights are decoded and packed.
add_library(anymul_internal OBJECT)
target_compile_options(anymul_internal PRIVATE -Os)
add_sources(anymul_internal -O2 src/weights)
add_sources(anymul_internal -Os src/core src/gguf src/ops src/graph src/runtime bindings/js/src)
file(GLOB portable_shaders CONFIGURE_DEPENDS ${root}src/ops/*/*.comp)
add_subdirectory(${root}src/backends/wgsl wgsl)

add_module(anymul -Os -sSTACK_SIZE=256KB)

# The operation table points at the float64 references, which the package never calls. Replacing
# them with traps lets the linker drop them.
set(traps "")
file(GLOB references ${root}src/ops/*/reference.c)
foreach(path ${references})
  file(READ ${path} source)
  string(REGEX MATCHALL "anymul_(compute_[a-z_]+|visit)_reference" names "${source}")
  list(REMOVE_DUPLICATES names)
  foreach(name ${names})
    string(APPEND traps "int __wrap_${name}(void *, void *, void *) { __builtin_trap(); }\n")
    target_link_options(anymul PRIVATE -Wl,--wrap=${name})
  endforeach()
endforeach()
file(CONFIGURE OUTPUT traps.c CONTENT "${traps}")
set_source_files_properties(${PROJECT_BINARY_DIR}/traps.c PROPERTIES COMPILE_OPTIONS -std=c23)
target_sources(anymul PRIVATE ${PROJECT_BINARY_DIR}/traps.c)

# Asyncify lets the conformance runner and the timer wait for the GPU, as they do natively.
add_module(tools -O1 -sSTACK_SIZE=1MB -sASYNCIFY "-sASYNCIFY_IMPORTS=backend.wait*")
add_sources(tools -O2 conformance bindings/js/tools)
file(GLOB bench_sources CONFIGURE_DEPENDS ${root}tools/bench/*.c)
target_sources(tools PRIVATE ${bench_sources})
