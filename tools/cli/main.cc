#include <iostream>
#include <string>
#include <vector>

#include "platform/host/output.h"
#include "tools/cli/command_line.h"

int main(int argc, char** argv) {
  rnnvm::platform::UseBinaryStandardStreams();
  return rnnvm::cli::RunCommandLine(
      std::vector<std::string>(argv + 1, argv + argc), std::cout, std::cerr);
}
