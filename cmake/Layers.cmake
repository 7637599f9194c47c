# Lets `target` include from the named source folders and from no others.
#
# The source root is on no include path. Each target gets a folder of links
# instead, so an include that breaks the layering does not compile.
function(rnnvm_may_include target)
  set(root ${PROJECT_BINARY_DIR}/layers/${target})
  foreach(folder IN LISTS ARGN)
    get_filename_component(parent ${root}/${folder} DIRECTORY)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} RESULT failure SYMBOLIC)
    if(failure)  # Windows allows links only in developer mode.
      set(root ${PROJECT_SOURCE_DIR})
      break()
    endif()
  endforeach()
  target_include_directories(${target} PRIVATE ${root})
endfunction()
