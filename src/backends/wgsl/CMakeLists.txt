cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
find_program(ANYMUL_SLANGC slangc HINTS $ENV{VULKAN_SDK}/bin REQUIRED)
file(GLOB templates CONFIGURE_DEPENDS ${root}shaders/common/*.wgsl ${root}src/ops/*/wgsl/*.wgsl)

set(translations)
foreach(shader ${portable_shaders})
  get_filename_component(name ${shader} NAME_WE)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.wgsl)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${ANYMUL_SLANGC} -lang slang -target wgsl -stage compute -entry main
            -warnings-as-errors all -DIN_SHADER -DIN_SLANG -I${root}src -I${root}shaders ${shader}
            -o ${output} -depfile ${output}.d
    DEPENDS ${shader}
    DEPFILE ${output}.d
    VERBATIM)
  list(APPEND translations ${output})
endforeach()

add_custom_command(
  OUTPUT wgsl_files.h
  COMMAND ${CMAKE_COMMAND} "-DTEMPLATES=${templates}" "-DTRANSLATIONS=${translations}"
          -DOUTPUT=wgsl_files.h -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${templates} ${translations} embed.cmake
  VERBATIM)
add_custom_target(anymul_wgsl DEPENDS wgsl_files.h)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_dependencies(anymul_internal anymul_wgsl)
target_sources(anymul_internal PRIVATE ${sources})
target_include_directories(anymul_internal PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
