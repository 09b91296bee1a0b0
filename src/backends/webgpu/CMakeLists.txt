if(NOT ANYMUL_WEBGPU_HEADERS OR NOT ANYMUL_WEBGPU_LIBRARY)
  message(FATAL_ERROR "ANYMUL_WEBGPU needs wgpu-native: add its directory to CMAKE_PREFIX_PATH")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(anymul_internal PRIVATE ${sources})
target_compile_definitions(anymul_internal PUBLIC ANYMUL_WEBGPU)
target_include_directories(anymul_internal SYSTEM PUBLIC ${ANYMUL_WEBGPU_HEADERS})
target_link_libraries(anymul_internal PUBLIC $<BUILD_INTERFACE:${ANYMUL_WEBGPU_LIBRARY}>)
