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

set(denoiser ${CMAKE_CURRENT_SOURCE_DIR}/denoiser/denoiser.pt)
add_custom_command(
  OUTPUT denoiser.inc
  COMMAND rnnvm compile ${denoiser} -o denoiser.rvm --input 1,T --stream --delay 256
          --metadata sample_rate=16000
  COMMAND ${CMAKE_COMMAND} -DIN=denoiser.rvm -DOUT=denoiser.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/c/bytes_to_c.cmake
  DEPENDS rnnvm ${denoiser} c/bytes_to_c.cmake)
add_executable(example_denoiser denoiser/host.cc denoiser.inc)
target_include_directories(example_denoiser PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(example_denoiser PRIVATE rnnvm::static)

add_executable(example_speech_segments cpp/speech_segments.cc cpp/wav.cc)
target_link_libraries(example_speech_segments PRIVATE rnnvm::rnnvm)
