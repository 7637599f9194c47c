find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS device_call.cc module.cc session.cc)
rnnvm_may_include(_core tools compiler)
target_link_libraries(_core PRIVATE rnnvm_command)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  foreach(library _core rnnvm_blas rnnvm_cuda)
    if(TARGET ${library})
      install(TARGETS ${library} LIBRARY DESTINATION rnnvm)
    endif()
  endforeach()
endif()
