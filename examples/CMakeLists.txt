add_executable(example_speech_segments cpp/speech_segments.cc cpp/wav.cc)
target_link_libraries(example_speech_segments PRIVATE rnnvm::rnnvm)

# The others embed a model.
if(NOT RNNVM_BUILD_COMPILER)
  return()
endif()

add_executable(example_embedded c/embedded.c)
rnnvm_add_model(example_embedded demo/waveform.onnx)

add_executable(example_denoiser denoiser/host.cc)
rnnvm_add_model(example_denoiser denoiser/denoiser.pt
  --input 1,T --stream --delay 256 --metadata sample_rate=16000)

add_executable(example_many_streams cpp/many_streams.cc)
rnnvm_add_model(example_many_streams denoiser/denoiser.pt
  --input B,T --stream --delay 256 --ragged)

foreach(example embedded denoiser many_streams)
  target_link_libraries(example_${example} PRIVATE rnnvm::static)
endforeach()
