# The readers' entry points, a test that replays the findings, and the fuzzer.

add_library(rnnvm_fuzz_readers STATIC exercise.cc readers.cc seeds.cc)
target_link_libraries(rnnvm_fuzz_readers PUBLIC rnnvm_test_support rnnvm_command)
rnnvm_test_settings(rnnvm_fuzz_readers)

add_executable(replay_test replay_test.cc)
target_link_libraries(replay_test PRIVATE rnnvm_fuzz_readers GTest::gtest_main)
rnnvm_test_settings(replay_test)
gtest_discover_tests(replay_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)

# Configured in every build, so that clang-tidy sees it.
rnnvm_sources(driver_sources driver)
add_executable(rnnvm_fuzzer EXCLUDE_FROM_ALL ${driver_sources})
target_compile_definitions(rnnvm_fuzzer PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)
target_link_libraries(rnnvm_fuzzer PRIVATE rnnvm_fuzz_readers)
rnnvm_test_settings(rnnvm_fuzzer)
if(RNNVM_FUZZ)
  target_compile_options(rnnvm_fuzzer PRIVATE -fno-sanitize=all)
  target_link_options(rnnvm_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
