find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

# A domain of its own keeps its settings from other nanobind extensions.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN rnnvm
  device_call.cc gil.cc module.cc session.cc)
rnnvm_may_include(_core tools compiler vm schema kernels/cpu platform)
target_link_libraries(_core PRIVATE rnnvm_command)
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)

if(SKBUILD)
  foreach(library _core rnnvm_blas rnnvm_cuda)
    if(TARGET ${library})
      rnnvm_link_as_installed(${library})
      install(TARGETS ${library} LIBRARY DESTINATION rnnvm)
    endif()
  endforeach()
endif()
