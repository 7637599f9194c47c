#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tools/cli/reports.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

// Graphviz reads escapes and HTML entities even inside quotes.
std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(PlainText(text),
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
}

class Picture {
 public:
  // Adds a node, with an edge from whatever has written what it reads.
  void Add(const char* shape, const std::string& title,
           const std::string& detail, const std::vector<int>& reads,
           const std::vector<int>& writes) {
    const int node = node_count_++;
    absl::StrAppendFormat(&text_, "  n%d [shape=%s, label=\"%s\\n%s\"];\n",
                          node, shape, Escape(title), Escape(detail));
    std::set<int> sources;
    for (const int read : reads)
      sources.insert(writers_[read].begin(), writers_[read].end());
    for (const int source : sources)
      absl::StrAppendFormat(&text_, "  n%d -> n%d;\n", source, node);
    for (const int write : writes) writers_[write].push_back(node);
  }

  std::string Finish() const { return "digraph program {\n" + text_ + "}\n"; }

 private:
  std::string text_;
  int node_count_ = 0;
  // A register that is filled in parts has several.
  std::map<int, std::vector<int>> writers_;
};

}  // namespace

std::string ToGraphviz(const InspectReport& report) {
  const vm::ProgramSummary& summary = report.summary;
  Picture picture;
  const auto add_ports = [&](const char* shape, const Ports& ports,
                             const std::vector<int>& registers,
                             bool is_source) {
    for (size_t index = 0; index < ports.size(); ++index) {
      std::vector<int> reads = {registers[index]};
      std::vector<int> writes;
      if (is_source) std::swap(reads, writes);
      picture.Add(shape, ports[index]->name, TypeOf(*ports[index]), reads,
                  writes);
    }
  };
  add_ports("ellipse", report.inputs, summary.input_registers, true);
  add_ports("cylinder", report.states, summary.state_registers, true);
  for (const vm::InstructionSummary& instruction : summary.instructions) {
    if (instruction.is_step || instruction.writes.empty()) continue;
    picture.Add("box", instruction.opcode, instruction.source,
                instruction.reads, instruction.writes);
  }
  add_ports("ellipse", report.outputs, summary.output_registers, false);
  add_ports("cylinder", report.states, summary.next_state_registers, false);
  return picture.Finish();
}

}  // namespace rnnvm::cli
