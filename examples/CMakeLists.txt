# Builds example_NAME from `source`, which includes the compiled model as the list
# of bytes NAME.inc. Further arguments are the compiler's flags.
function(add_example_with_model name source model)
  add_custom_command(
    OUTPUT ${name}.inc
    COMMAND rnnvm compile ${CMAKE_CURRENT_SOURCE_DIR}/${model} -o ${name}.rvm ${ARGN}
    COMMAND ${CMAKE_COMMAND} -DIN=${name}.rvm -DOUT=${name}.inc
            -P ${CMAKE_CURRENT_SOURCE_DIR}/c/bytes_to_c.cmake
    DEPENDS rnnvm ${model} c/bytes_to_c.cmake)
  add_executable(example_${name} ${source} ${name}.inc)
  target_include_directories(example_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(example_${name} PRIVATE rnnvm::static)
endfunction()

add_example_with_model(embedded c/embedded.c demo/waveform.onnx)
add_example_with_model(denoiser denoiser/host.cc denoiser/denoiser.pt
  --input 1,T --stream --delay 256 --metadata sample_rate=16000)
add_example_with_model(many_streams cpp/many_streams.cc denoiser/denoiser.pt
  --input B,T --stream --delay 256 --ragged)

add_executable(example_speech_segments cpp/speech_segments.cc cpp/wav.cc)
target_link_libraries(example_speech_segments PRIVATE rnnvm::rnnvm)
