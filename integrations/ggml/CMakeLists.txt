# llama.cpp's headers and libraries as targets, and the back end that it loads.
set(ANYMUL_LLAMA_LIBRARIES ${ANYMUL_LLAMA_SOURCE}/build/bin
    CACHE PATH "The directory with llama.cpp's shared libraries")

foreach(name ggml-base ggml llama)
  find_library(path ${name} PATHS ${ANYMUL_LLAMA_LIBRARIES} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  add_library(llama::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(llama::${name} PROPERTIES IMPORTED_LOCATION ${path})
  unset(path)
endforeach()
target_include_directories(llama::ggml-base INTERFACE ${ANYMUL_LLAMA_SOURCE}/ggml/include)
target_link_libraries(llama::ggml INTERFACE llama::ggml-base)
target_include_directories(llama::llama INTERFACE ${ANYMUL_LLAMA_SOURCE}/include)
target_link_libraries(llama::llama INTERFACE llama::ggml)

add_library(ggml_anymul_environment STATIC environment.c)
target_include_directories(ggml_anymul_environment PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ggml_anymul_environment PRIVATE anymul_internal)

add_library(ggml_anymul_objects OBJECT backend.c buffer.c graph.c)
target_compile_definitions(ggml_anymul_objects PRIVATE
                           GGML_BACKEND_DL GGML_BACKEND_SHARED GGML_BACKEND_BUILD)
target_include_directories(ggml_anymul_objects SYSTEM PRIVATE ${ANYMUL_LLAMA_SOURCE}/ggml/src)
target_link_libraries(ggml_anymul_objects PUBLIC ggml_anymul_environment llama::ggml-base)

add_library(ggml-anymul MODULE)
target_link_libraries(ggml-anymul PRIVATE ggml_anymul_objects)
set_target_properties(ggml-anymul PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
