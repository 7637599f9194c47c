// Makes names from a model safe to show, and numbers easy to read.

#ifndef RNNVM_TOOLS_CLI_TEXT_H_
#define RNNVM_TOOLS_CLI_TEXT_H_

#include <string>
#include <string_view>

namespace rnnvm::cli {

// Spells control characters, direction overrides and bytes that are not UTF-8
// as \xNN, so that the text stays on one line and cannot steer a terminal.
std::string PlainText(std::string_view text);

// The same for each line of a text.
std::string PlainLines(std::string_view text);

// Such as "1.50 M" for 1500000 and "12 " for 12, ready for a unit.
std::string WithPrefix(double value);

}  // namespace rnnvm::cli

#endif  // RNNVM_TOOLS_CLI_TEXT_H_
