# What `cmake --install` and CPack ship.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rnnvm)

install(TARGETS rnnvm_runtime EXPORT rnnvm-targets)
if(TARGET rnnvm_shared)
  rnnvm_link_as_installed(rnnvm_shared)
  install(TARGETS rnnvm_shared EXPORT rnnvm-targets)
endif()
install(DIRECTORY vm/include/rnnvm TYPE INCLUDE)
foreach(optional rnnvm rnnvm_blas rnnvm_cuda)
  if(TARGET ${optional})
    rnnvm_link_as_installed(${optional})
    install(TARGETS ${optional} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()
if(TARGET rnnvm)
  set_target_properties(rnnvm PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY docs/ TYPE DOC)

install(EXPORT rnnvm-targets NAMESPACE rnnvm:: DESTINATION ${package_dir})
write_basic_package_version_file(rnnvm-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_package_config_file(cmake/rnnvm-config.cmake.in rnnvm-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_BINDIR)
install(FILES ${PROJECT_BINARY_DIR}/rnnvm-config.cmake ${PROJECT_BINARY_DIR}/rnnvm-config-version.cmake
        cmake/AddModel.cmake DESTINATION ${package_dir})

# Relative to the file itself, so that an unpacked archive works anywhere.
file(RELATIVE_PATH headers_from_libraries
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/rnnvm.pc.in rnnvm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rnnvm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The rnnvm maintainers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
