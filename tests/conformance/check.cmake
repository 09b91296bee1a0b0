# Runs `anymul check ARGUMENTS` on lavapipe, and fails unless it passes on the device that the test
# expects, with no message from the validation layers.
#
#   ANYMUL, BACKEND, ARGUMENTS   the command, its back end, and the rest separated by spaces
#   SUBGROUP_SIZE, TIERS         what lavapipe is to have, and the tiers that anymul must then use
#   LOG                          a file for the layers' messages

math(EXPR vector_bits "32 * ${SUBGROUP_SIZE}")
set(ENV{LP_NATIVE_VECTOR_WIDTH} ${vector_bits})
# The cache ignores the subgroup size. The Makefile gives all other tests 8, and one cache.
if(NOT SUBGROUP_SIZE EQUAL 8)
  set(ENV{MESA_SHADER_CACHE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/shader-cache-${SUBGROUP_SIZE})
endif()

if(BACKEND STREQUAL vulkan)
  file(REMOVE ${LOG})
  set(ENV{VK_INSTANCE_LAYERS} VK_LAYER_KHRONOS_validation)
  set(ENV{VK_LAYER_VALIDATE_SYNC} 1)
  set(ENV{VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC} 1)
  set(ENV{VK_LAYER_REPORT_FLAGS} error,warn)
  set(ENV{VK_LAYER_LOG_FILENAME} ${LOG})
endif()

separate_arguments(arguments UNIX_COMMAND "${ARGUMENTS}")
execute_process(COMMAND ${ANYMUL} check --backend ${BACKEND} ${arguments}
                OUTPUT_VARIABLE report ECHO_OUTPUT_VARIABLE RESULT_VARIABLE result)
if(NOT result EQUAL 0)
  message(SEND_ERROR "anymul check ended with: ${result}")
endif()

string(REGEX REPLACE " \\([0-9x]+\\)" "" report "${report}")
if(NOT report MATCHES "\ntiers: ${TIERS}\n")
  message(FATAL_ERROR "The tiers should be: ${TIERS}")
endif()
if(NOT report MATCHES "\n[1-9][0-9]* passed")
  message(FATAL_ERROR "No case ran")
endif()

if(BACKEND STREQUAL vulkan)
  if(NOT report MATCHES "\nsubgroup size: ${SUBGROUP_SIZE}\n")
    message(FATAL_ERROR "The device should be lavapipe, with subgroups of ${SUBGROUP_SIZE}")
  endif()
  if(NOT EXISTS ${LOG})
    message(FATAL_ERROR "The validation layers did not load: see VK_LAYER_PATH")
  endif()
  file(READ ${LOG} messages)
  if(NOT messages STREQUAL "")
    message(FATAL_ERROR "The validation layers report:\n${messages}")
  endif()
endif()
