# Compares anymul_reference_node() with ggml's CPU back end.
if(NOT ANYMUL_LLAMA_SOURCE)
  return()
endif()

# The baseline build quantizes with ggml's reference routines; the AVX builds round ties otherwise.
find_library(ANYMUL_GGML_CPU_BACKEND NAMES ggml-cpu-x64 ggml-cpu
             PATHS ${ANYMUL_LLAMA_LIBRARIES} NO_DEFAULT_PATH REQUIRED)

add_library(ggml_comparison STATIC comparison.c)
target_compile_definitions(ggml_comparison PRIVATE CPU_BACKEND_PATH="${ANYMUL_GGML_CPU_BACKEND}")
target_link_libraries(ggml_comparison PUBLIC anymul_check llama::ggml cmocka)

foreach(family rope data_movement elementwise reductions attention)
  add_executable(test_ggml_${family} test_${family}.c)
  target_link_libraries(test_ggml_${family} PRIVATE ggml_comparison)
  add_test(NAME ggml_reference_${family} COMMAND test_ggml_${family})
endforeach()
