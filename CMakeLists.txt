cmake_minimum_required(VERSION 3.21)

file(STRINGS include/anymul/anymul.h version_line REGEX "define ANYMUL_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(anymul VERSION ${version} LANGUAGES C
        DESCRIPTION "Multiplies by GGUF-quantized weights on any GPU")

option(ANYMUL_VULKAN "Build the Vulkan back end" ON)
option(ANYMUL_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
set(ANYMUL_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(NOT MSVC)
  # Without contraction, decoders round exactly as ggml's do on every processor.
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -ffp-contract=off)
endif()
if(ANYMUL_SANITIZE)
  add_compile_options(-fsanitize=${ANYMUL_SANITIZE} -fno-sanitize-recover=all -g)
  add_link_options(-fsanitize=${ANYMUL_SANITIZE})
endif()

add_subdirectory(src)
if(EXISTS ${PROJECT_SOURCE_DIR}/cli/CMakeLists.txt)
  add_subdirectory(cli)
endif()
if(ANYMUL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
