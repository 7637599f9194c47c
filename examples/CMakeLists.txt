# The model becomes a list of bytes that embedded.c includes.
set(model ${CMAKE_CURRENT_SOURCE_DIR}/demo/waveform.onnx)
add_custom_command(
  OUTPUT waveform.inc
  COMMAND rnnvm compile ${model} -o waveform.rvm
  COMMAND ${CMAKE_COMMAND} -DIN=waveform.rvm -DOUT=waveform.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/c/bytes_to_c.cmake
  DEPENDS rnnvm ${model} c/bytes_to_c.cmake)
add_executable(example_embedded c/embedded.c waveform.inc)
target_include_directories(example_embedded PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(example_embedded PRIVATE rnnvm::static)

add_executable(example_speech_segments cpp/speech_segments.cc cpp/wav.cc)
target_link_libraries(example_speech_segments PRIVATE rnnvm::rnnvm)
