find_path(ANYMUL_VULKAN_HEADERS vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include REQUIRED)
find_program(ANYMUL_GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin REQUIRED)

# Compiles each shader to the initializer of a C array, which spirv.h lists by name.
file(GLOB shaders CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/ops/*/glsl/*.comp)
foreach(shader ${shaders} ${portable_shaders})
  get_filename_component(name ${shader} NAME_WE)
  set(environment vulkan1.1)
  file(STRINGS ${shader} needs_vulkan12 REGEX "^// Requires Vulkan 1.2")
  if(needs_vulkan12)
    set(environment vulkan1.2)
  endif()
  add_custom_command(
    OUTPUT ${name}.inc
    COMMAND ${ANYMUL_GLSLC} -O -Werror -std=450 --target-env=${environment} -mfmt=c
            -DIN_SHADER -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/shaders
            -MD -MF ${name}.d -o ${name}.inc ${shader}
    DEPENDS ${shader}
    DEPFILE ${name}.d
    VERBATIM)
  list(APPEND compiled ${name}.inc)
  string(APPEND arrays "static const uint32_t ${name}_code[] =\n#include \"${name}.inc\"\n;\n")
  string(APPEND modules "    {\"${name}\", ${name}_code, sizeof ${name}_code},\n")
endforeach()
file(CONFIGURE OUTPUT spirv.h CONTENT
     "${arrays}static const struct spirv_module spirv_modules[] = {\n${modules}};\n")
add_custom_target(anymul_spirv DEPENDS ${compiled})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_dependencies(anymul_internal anymul_spirv)
target_sources(anymul_internal PRIVATE ${sources})
target_compile_definitions(anymul_internal PUBLIC ANYMUL_VULKAN)
target_include_directories(anymul_internal PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(anymul_internal SYSTEM PUBLIC ${ANYMUL_VULKAN_HEADERS})
