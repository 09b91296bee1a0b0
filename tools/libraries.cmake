# The static libraries that the command, the peers and the tests link.
include_guard(GLOBAL)
foreach(name common bench tune)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/${name} ${PROJECT_BINARY_DIR}/tools/${name})
endforeach()
