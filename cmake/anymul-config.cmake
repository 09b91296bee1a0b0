# Defines anymul::anymul, the shared library, and anymul::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/anymul-targets.cmake)
