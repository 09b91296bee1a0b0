# Installs wgpu-native in a private directory, where it replaces no other copy. anymul links to it
# rather than loading it: an adopted WGPUDevice is valid only in the copy that created it, and the
# dynamic linker gives anymul the program's copy if there is one.
cmake_path(APPEND private_directory ${CMAKE_INSTALL_LIBDIR} anymul)
cmake_path(GET ANYMUL_WEBGPU_LIBRARY FILENAME wgpu_native_name)
file(REAL_PATH ${ANYMUL_WEBGPU_LIBRARY} wgpu_native_file)
install(PROGRAMS ${wgpu_native_file} DESTINATION ${private_directory} RENAME ${wgpu_native_name})

set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
set_property(TARGET anymul_shared APPEND PROPERTY INSTALL_RPATH ${origin}/anymul)
if(ANYMUL_COMMAND)
  file(RELATIVE_PATH bindir_to_libdir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET anymul_command APPEND PROPERTY INSTALL_RPATH
               ${origin}/${bindir_to_libdir}/anymul)
endif()

# For programs that link the static library, through find_package() and through pkg-config.
cmake_path(APPEND wgpu_native_path $<INSTALL_PREFIX> ${private_directory} ${wgpu_native_name})
set_property(TARGET anymul_static APPEND PROPERTY INTERFACE_LINK_LIBRARIES
             $<INSTALL_INTERFACE:${wgpu_native_path}>)
set(wgpu_native_link_flags [[-L${libdir}/anymul -Wl,-rpath,${libdir}/anymul -lwgpu_native]])
