# The target `web` fills the folder `web` of the build: a package for npm, with its example page.

add_executable(rnnvm_wasm layout.cc)
target_link_libraries(rnnvm_wasm PRIVATE rnnvm::static)
set(exports ${RNNVM_API_FUNCTIONS} malloc free)
list(REMOVE_ITEM exports rnnvm_program_load_file)
list(JOIN exports ",_" exports)
target_link_options(rnnvm_wasm PRIVATE --no-entry -sEXPORT_ES6 -sFILESYSTEM=0 -sALLOW_MEMORY_GROWTH
  -sSTACK_SIZE=256KB -sINITIAL_MEMORY=2MB -sEXPORTED_FUNCTIONS=_${exports}
  -sEXPORTED_RUNTIME_METHODS=HEAPU8,UTF8ToString)
set_target_properties(rnnvm_wasm PROPERTIES OUTPUT_NAME rnnvm-wasm
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

configure_file(package.json.in package.json @ONLY)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.js *.ts example/*)
foreach(file IN LISTS files)
  configure_file(${file} ${file} COPYONLY)
endforeach()

add_custom_command(OUTPUT rnnvm.d.ts DEPENDS rnnvm.js VERBATIM
  COMMAND tsc ${CMAKE_CURRENT_SOURCE_DIR}/rnnvm.js --allowJs --declaration --emitDeclarationOnly
          --stripInternal --target es2020 --moduleResolution node --outDir ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(web ALL DEPENDS rnnvm_wasm rnnvm.d.ts)
