add_executable(test_verify test_verify.c)
target_include_directories(test_verify PRIVATE ..)
target_link_libraries(test_verify PRIVATE anymul_check cmocka)
add_test(NAME conformance.verify COMMAND test_verify)

# The time goes to lavapipe's compiler, which a sanitizer's allocator makes nearly three times slower.
set(ANYMUL_BULK_COMMAND "" CACHE FILEPATH
    "An anymul without sanitizers for the bulk of the conformance suite; by default this build's")
set(sanitized $<TARGET_FILE:anymul_command>)
set(bulk $<IF:$<BOOL:${ANYMUL_BULK_COMMAND}>,${ANYMUL_BULK_COMMAND},${sanitized}>)

function(add_check name command backend subgroup_size tiers arguments)
  add_test(NAME conformance.${backend}.${name}
           COMMAND ${CMAKE_COMMAND} -DANYMUL=${command} -DBACKEND=${backend}
                   -DSUBGROUP_SIZE=${subgroup_size} -DTIERS=${tiers} -DARGUMENTS=${arguments}
                   -DLOG=${CMAKE_CURRENT_BINARY_DIR}/${backend}.${name}.log
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
endfunction()

function(add_checks backend tiers shard_count)
  foreach(shard RANGE 1 ${shard_count})
    add_check(suite.${shard} ${bulk} ${backend} 8 ${tiers} "--shard ${shard}/${shard_count}")
  endforeach()
  add_check(random ${bulk} ${backend} 8 ${tiers} "--random 20")
  add_check(host_code ${sanitized} ${backend} 8 vector "--random 40 --seed 2 --max-tier vector")

  # Here lavapipe's matrices are missing or wrong, which the library must detect by itself.
  foreach(size 4 16)
    add_check(subgroup${size}.edges ${bulk} ${backend} ${size} "vector tiled" "--only edges")
    add_check(subgroup${size}.hazard ${sanitized} ${backend} ${size} "vector tiled" "--only subgroup")
  endforeach()
endfunction()

# `rewriter` wraps `wrapped_function` so that the back end's shaders flush f16 subnormals.
function(add_flush_test backend rewriter wrapped_function)
  add_executable(test_f16_flush_${backend} test_f16_flush.c ${rewriter})
  target_include_directories(test_f16_flush_${backend} PRIVATE ..)
  target_link_libraries(test_f16_flush_${backend} PRIVATE anymul_check cmocka)
  target_link_options(test_f16_flush_${backend} PRIVATE LINKER:--wrap=${wrapped_function})
  add_test(NAME conformance.${backend}.f16_flush COMMAND test_f16_flush_${backend} ${backend})
endfunction()

if(ANYMUL_VULKAN)
  add_flush_test(vulkan flush_spirv.c anymul_vulkan_create_layouts)
  add_checks(vulkan "vector tiled staged direct" 6)
endif()
if(ANYMUL_WEBGPU)
  add_flush_test(webgpu flush_wgsl.c anymul_wgsl_generate_source)
  add_checks(webgpu "vector tiled" 2)
endif()
