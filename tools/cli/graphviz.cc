#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "compiler/passes/state_names.h"
#include "tools/cli/reports.h"
#include "tools/cli/text.h"

namespace rnnvm::cli {
namespace {

// Graphviz reads escapes and HTML entities even inside quotes.
std::string Escape(const std::string& text) {
  return absl::StrReplaceAll(PlainText(text),
                             {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
}

using Operands = std::vector<vm::OperandSummary>;

class Picture {
 public:
  // The nodes whose results these tensors hold.
  std::set<int> SourcesOf(const Operands& reads) {
    std::set<int> sources;
    for (const vm::OperandSummary& read : reads) {
      // Through another view than it was written by, any part may be read.
      const auto& parts = writers_[read.reg];
      const bool is_exact =
          parts.contains(read.view) && !parts.at(read.view).empty();
      for (const auto& [view, nodes] : parts) {
        if (!is_exact || view == read.view)
          sources.insert(nodes.begin(), nodes.end());
      }
    }
    return sources;
  }

  void Write(const Operands& writes, const std::set<int>& nodes) {
    for (const vm::OperandSummary& write : writes)
      Set({write.reg, write.view}, nodes);
  }

  // The second side of a branch starts from what the first did, and afterwards
  // a tensor may come from either.
  void Follow(const std::string& opcode) {
    if (opcode == "If" || opcode == "Loop" || opcode == "Recurrence")
      blocks_.emplace_back();
    if (opcode != "Else" && opcode != "End") return;
    Block block = std::move(blocks_.back());
    blocks_.pop_back();
    Contents results = std::move(block.first_side);
    for (const auto& [place, nodes] : block.before)
      results[place].merge(
          std::exchange(writers_[place.first][place.second], nodes));
    if (opcode == "Else")
      return blocks_.push_back({.first_side = std::move(results)});
    for (const auto& [place, nodes] : results) Set(place, nodes);
  }

  int Add(const char* style, const std::vector<std::string>& lines,
          const std::set<int>& sources) {
    const int node = node_count_++;
    std::string label;
    for (const std::string& line : lines) {
      if (!line.empty()) label += (label.empty() ? "" : "\\n") + Escape(line);
    }
    absl::StrAppendFormat(&text_, "  n%d [%s, label=\"%s\"];\n", node, style,
                          label);
    for (const int source : sources)
      absl::StrAppendFormat(&text_, "  n%d -> n%d;\n", source, node);
    return node;
  }

  std::string Finish() const { return "digraph program {\n" + text_ + "}\n"; }

 private:
  using Place = std::pair<int, int>;  // A register and a view.
  using Contents = std::map<Place, std::set<int>>;
  struct Block {
    Contents before;  // Of what it has written.
    Contents first_side;
  };

  void Set(Place place, const std::set<int>& nodes) {
    std::set<int>& held = writers_[place.first][place.second];
    if (!blocks_.empty()) blocks_.back().before.try_emplace(place, held);
    held = nodes;
  }

  std::vector<Block> blocks_;
  std::string text_;
  int node_count_ = 0;
  std::map<int, std::map<int, std::set<int>>>
      writers_;  // By register and view.
};

// Copies, and work that no input or layer reaches, only pass their sources on.
// So does all but the last instruction of a layer that has several.
void Draw(const vm::InstructionSummary& instruction, bool is_last,
          const std::string& weight_type, Picture& picture) {
  std::set<int> sources = picture.SourcesOf(instruction.reads);
  const std::string& type = instruction.writes.back().type;
  if (!instruction.layer.empty() && is_last) {
    sources = {
        picture.Add("shape=box, style=filled, fillcolor=lightblue",
                    {instruction.layer,
                     weight_type.empty() ? "" : weight_type + " weights", type},
                    sources)};
  } else if (is_last && !sources.empty() && instruction.opcode != "Copy") {
    const std::string owner = passes::OwnerOf(instruction.source);
    sources = {picture.Add(
        "shape=box",
        {(owner.empty() ? "" : owner + ", ") + instruction.opcode, type},
        sources)};
  }
  picture.Write(instruction.writes, sources);
}

}  // namespace

std::string ToGraphviz(const InspectReport& report) {
  const vm::ProgramSummary& summary = report.summary;
  Picture picture;
  const auto add_ports = [&](const char* style, const Ports& ports,
                             const std::vector<int>& registers,
                             bool is_source) {
    for (size_t index = 0; index < ports.size(); ++index) {
      // State of one integer is a flag or a counter.
      if (&ports == &report.states && ports[index]->rank == 0 &&
          ports[index]->dtype == RNNVM_I64)
        continue;
      const Operands whole = {{registers[index], /*view=*/-1}};
      const int node =
          picture.Add(style, {ports[index]->name, TypeOf(*ports[index])},
                      is_source ? std::set<int>() : picture.SourcesOf(whole));
      if (is_source) picture.Write(whole, {node});
    }
  };
  add_ports("shape=ellipse", report.inputs, summary.input_registers, true);
  add_ports("shape=cylinder", report.states, summary.state_registers, true);
  // An embedding of a compact type is all that lies between its Gather and the
  // Map that widens the rows.
  std::string weight_type;
  bool is_widening = false;
  for (const vm::InstructionSummary& instruction : summary.instructions) {
    if (instruction.is_step) continue;
    picture.Follow(instruction.opcode);
    if (instruction.writes.empty()) continue;
    if (!instruction.layer.empty()) {
      if (!is_widening) weight_type = instruction.weight_type;
      is_widening = instruction.opcode == "Gather" && weight_type != "f32";
    }
    Draw(instruction, !is_widening, weight_type, picture);
  }
  add_ports("shape=ellipse", report.outputs, summary.output_registers, false);
  add_ports("shape=cylinder", report.states, summary.next_state_registers,
            false);
  return picture.Finish();
}

}  // namespace rnnvm::cli
