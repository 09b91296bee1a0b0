find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     core/*.c gguf/*.c weights/*.c ops/*.c graph/*.c runtime/*.c)

# The library with its private headers in reach, for the command and the tests.
add_library(anymul_internal STATIC ${sources} backends/table.c)
target_compile_definitions(anymul_internal PRIVATE ANYMUL_BUILDING_SHARED)
target_include_directories(anymul_internal PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(anymul_internal PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
if(UNIX)
  target_link_libraries(anymul_internal PUBLIC m)
endif()

# Shaders directly in an operation's directory are portable: both back ends compile that source.
file(GLOB portable_shaders CONFIGURE_DEPENDS ops/*/*.comp)

if(ANYMUL_VULKAN)
  add_subdirectory(backends/vulkan)
endif()
if(ANYMUL_WEBGPU)
  add_subdirectory(backends/wgsl)
  add_subdirectory(backends/webgpu)
endif()

# The libraries for users are made of the same objects, so each source is compiled once.
function(add_public_library target kind public_name)
  get_target_property(dependencies anymul_internal LINK_LIBRARIES)
  add_library(${target} ${kind} $<TARGET_OBJECTS:anymul_internal>)
  add_library(anymul::${public_name} ALIAS ${target})
  add_dependencies(${target} anymul_internal)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${dependencies})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME anymul EXPORT_NAME ${public_name})
endfunction()

add_public_library(anymul_static STATIC static)
add_public_library(anymul_shared SHARED anymul)
set_target_properties(anymul_shared PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(MSVC) # where the import library is anymul.lib
  set_target_properties(anymul_static PROPERTIES OUTPUT_NAME anymul_static)
endif()
