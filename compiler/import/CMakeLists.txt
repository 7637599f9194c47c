# Adds the importers to rnnvm_compiler.

find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
# ONNX's own package file names its targets differently in each release.
find_path(RNNVM_ONNX_INCLUDE_DIR onnx/onnx_pb.h REQUIRED)
find_library(RNNVM_ONNX_PROTO_LIBRARY onnx_proto REQUIRED)

rnnvm_sources(import_sources .)
target_sources(rnnvm_compiler PRIVATE ${import_sources})
target_include_directories(rnnvm_compiler SYSTEM PRIVATE ${RNNVM_ONNX_INCLUDE_DIR})
target_link_libraries(rnnvm_compiler PRIVATE ${RNNVM_ONNX_PROTO_LIBRARY}
  protobuf::libprotobuf nlohmann_json::nlohmann_json PkgConfig::libzip)
set_source_files_properties(onnx/model.cc TARGET_DIRECTORY rnnvm_compiler
  PROPERTIES COMPILE_DEFINITIONS "ONNX_NAMESPACE=onnx;ONNX_ML=1")

if(RNNVM_WITH_HDF5)
  pkg_check_modules(hdf5 hdf5)
  # Debian's is a link from a folder of its own. That folder would become a RUNPATH, with which the
  # Python extension would load the system's C++ library in place of the one that conda's PyTorch needs.
  find_library(RNNVM_HDF5_LIBRARY hdf5 HINTS ${hdf5_LIBRARY_DIRS} REQUIRED)
  file(REAL_PATH ${RNNVM_HDF5_LIBRARY} hdf5_library)
  target_link_libraries(rnnvm_compiler PRIVATE ${hdf5_library})
  target_include_directories(rnnvm_compiler SYSTEM PRIVATE ${hdf5_INCLUDE_DIRS})
  set_source_files_properties(keras/hdf5_file.cc TARGET_DIRECTORY rnnvm_compiler
    PROPERTIES COMPILE_DEFINITIONS RNNVM_WITH_HDF5)
endif()
