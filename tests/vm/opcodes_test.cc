#include "schema/opcodes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

namespace rnnvm::schema {
namespace {

// A failure prints the table to put in the page.
TEST(Opcodes, TheReferencePageIsCurrent) {
  const auto code = [](std::string_view text) {
    return text.empty() ? "" : "`" + std::string(text) + "`";
  };
  std::ostringstream table;
  table << "|---|\n";
  for (int number = 0; number < 256; ++number) {
    const OpcodeInfo* info = FindOpcode(number);
    if (info == nullptr) continue;
    table << "| " << number << " | " << info->name << " | "
          << info->record->since << " | " << code(info->record->tensors)
          << " | " << code(info->record->scalars) << " | "
          << info->record->summary << " |\n";
  }
  std::ostringstream page;
  page << std::ifstream(RNNVM_SOURCE_DIR "/docs/bytecode.md").rdbuf();
  EXPECT_THAT(page.str(), testing::HasSubstr(table.str() + "\n"));
}

}  // namespace
}  // namespace rnnvm::schema
