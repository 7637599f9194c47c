# runtime_test has no zip library, so it gets the arrays of the frozen programs unpacked.

set(frozen ${PROJECT_SOURCE_DIR}/tests/compatibility)
file(GLOB archives CONFIGURE_DEPENDS RELATIVE ${frozen} ${frozen}/format*/*/*.npz)
foreach(archive IN LISTS archives)
  file(ARCHIVE_EXTRACT INPUT ${frozen}/${archive} DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/${archive})
endforeach()
target_compile_definitions(runtime_test PRIVATE RNNVM_ARRAYS_DIR="${CMAKE_CURRENT_BINARY_DIR}")
