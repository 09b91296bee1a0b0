# It builds the library three times more, each time with one back end.
if(ANYMUL_VULKAN AND ANYMUL_WEBGPU)
  find_program(ANYMUL_CXX NAMES clang++-23 c++ REQUIRED)
  add_test(NAME install
           COMMAND ${Python3_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST install PROPERTY ENVIRONMENT
               PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli CC=${CMAKE_C_COMPILER} CXX=${ANYMUL_CXX}
               VULKAN_HEADERS=${ANYMUL_VULKAN_HEADERS} WEBGPU_HEADERS=${ANYMUL_WEBGPU_HEADERS}
               WEBGPU_LIBRARY=${ANYMUL_WEBGPU_LIBRARY} SLANGC=${ANYMUL_SLANGC})
endif()
