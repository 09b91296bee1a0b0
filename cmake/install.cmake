# Installs the libraries, their headers and the command, as a relocatable tree.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS anymul_shared anymul_static EXPORT anymul
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/anymul TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(ANYMUL_COMMAND)
  install(TARGETS anymul_command)
  install(FILES tools/cli/anymul.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

if(ANYMUL_WEBGPU)
  include(cmake/install_wgpu_native.cmake)
endif()

# For find_package().
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/anymul)
write_basic_package_version_file(anymul-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT anymul NAMESPACE anymul:: FILE anymul-targets.cmake DESTINATION ${package_directory})
install(FILES cmake/anymul-config.cmake ${PROJECT_BINARY_DIR}/anymul-config-version.cmake
        DESTINATION ${package_directory})

# For pkg-config.
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(private_libraries anymul_internal LINK_LIBRARIES)
list(FILTER private_libraries EXCLUDE REGEX "^::@") # CMake's markers of entries from subdirectories
list(TRANSFORM private_libraries REPLACE "^Threads::Threads$" "${CMAKE_THREAD_LIBS_INIT}")
list(TRANSFORM private_libraries PREPEND -l REGEX "^[a-z0-9_]+$")
list(TRANSFORM private_libraries REPLACE "^.<BUILD_INTERFACE:.*" "${wgpu_native_link_flags}")
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/anymul.pc.in anymul.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/anymul.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
