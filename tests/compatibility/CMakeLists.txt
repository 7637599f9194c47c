# Checks of what releases have promised, beside those in compatibility_test.

find_program(RNNVM_FLATC flatc REQUIRED)
file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} format*/program.fbs)
foreach(schema IN LISTS schemas)
  add_test(NAME SchemaOnlyGrows/${schema}
    COMMAND ${RNNVM_FLATC} --conform ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
            ${PROJECT_SOURCE_DIR}/schema/program.fbs)
endforeach()

# A new function is added to the list. None ever leaves it.
add_test(NAME ExportedSymbols
  COMMAND sh -c [["$0" -D --defined-only --format=just-symbols "$1" | LC_ALL=C sort | diff "$2" -]]
          ${CMAKE_NM} $<TARGET_FILE:rnnvm_shared> ${CMAKE_CURRENT_SOURCE_DIR}/exported_symbols.txt)
