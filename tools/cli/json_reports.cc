#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "tools/cli/reports.h"

namespace rnnvm::cli {
namespace {

using Json = nlohmann::ordered_json;

// Escapes all but ASCII, and replaces bytes that are not UTF-8.
std::string Dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true,
                   Json::error_handler_t::replace) +
         '\n';
}

Json PortsToJson(const Ports& ports) {
  Json list = Json::array();
  for (const rnnvm_tensor_info* port : ports) {
    Json shape = Json::array();
    for (int axis = 0; axis < port->rank; ++axis) {
      shape.push_back(port->shape[axis] < 0 ? Json(port->size_names[axis])
                                            : Json(port->shape[axis]));
    }
    list.push_back({{"name", port->name},
                    {"dtype", rnnvm_dtype_name(port->dtype)},
                    {"shape", shape}});
  }
  return list;
}

}  // namespace

std::string ToJson(const BenchReport& report) {
  Json json = {
      {"median_us", report.median_us}, {"min_us", report.min_us},
      {"p99_us", report.p99_us},       {"max_us", report.max_us},
      {"runs", report.runs},           {"memory_bytes", report.memory_bytes}};
  for (const ProfileRow& row : report.profile) {
    json["profile"].push_back({{"instruction", row.instruction},
                               {"opcode", row.opcode},
                               {"kernel", row.kernel},
                               {"source", row.source},
                               {"layer", row.layer},
                               {"executions", row.executions},
                               {"us", row.microseconds},
                               {"share", row.share},
                               {"flops", row.flops}});
  }
  return Dump(json, /*indent=*/-1);
}

std::string ToJson(const InspectReport& report, bool with_instructions) {
  const vm::ProgramSummary& summary = report.summary;
  Json json = {{"format_version", summary.format_version},
               {"file_bytes", summary.file_bytes},
               {"inputs", PortsToJson(report.inputs)},
               {"outputs", PortsToJson(report.outputs)},
               {"states", PortsToJson(report.states)},
               {"hop", summary.hop},
               {"delay", summary.delay},
               {"parameters", summary.parameters},
               {"weight_bytes", summary.weight_bytes},
               {"flops", report.flops ? Json(*report.flops) : Json()},
               {"memory_bytes",
                report.memory_bytes ? Json(*report.memory_bytes) : Json()},
               {"state_suggestions", report.state_suggestions},
               {"instruction_count", summary.instructions.size()},
               {"metadata", Json::object()},
               {"layers", Json::array()},
               {"weights", Json::array()},
               {"loops", Json::array()}};
  for (const vm::LoopSummary& loop : summary.loops) {
    json["loops"].push_back({{"source", loop.source},
                             {"steps", loop.steps},
                             {"fused", loop.obstacle.empty()},
                             {"obstacle", loop.obstacle}});
  }
  for (const auto& [key, value] : summary.metadata)
    json["metadata"][key] = value;
  for (const vm::InstructionSummary* first : LayersOf(summary))
    json["weights"].push_back(
        {{"layer", first->layer}, {"type", first->weight_type}});
  for (const vm::LayerSummary& layer : summary.layers) {
    json["layers"].push_back(
        {{"layer", summary.instructions[layer.instruction].layer},
         {"kind", layer.kind},
         {"source", layer.source},
         {"input_size", layer.input_size},
         {"hidden_size", layer.hidden_size},
         {"output_size", layer.output_size},
         {"reverse", layer.reverse},
         {"unrolled", layer.unrolled}});
  }
  if (with_instructions) {
    for (const vm::InstructionSummary& instruction : summary.instructions) {
      json["instructions"].push_back({{"opcode", instruction.opcode},
                                      {"operands", instruction.operands},
                                      {"source", instruction.source},
                                      {"depth", instruction.depth}});
    }
  }
  return Dump(json);
}

std::string ToTrace(const std::vector<vm::ProfileEvent>& events,
                    const vm::ProgramSummary& summary) {
  Json list = Json::array();
  for (const vm::ProfileEvent& event : events) {
    const vm::InstructionSummary& instruction =
        summary.instructions[event.instruction];
    const std::string& name =
        instruction.layer.empty() ? instruction.source : instruction.layer;
    list.push_back({{"name", name.empty() ? instruction.opcode : name},
                    {"cat", instruction.opcode},
                    {"ph", "X"},
                    {"pid", 1},
                    {"tid", 1},
                    {"ts", event.start_ns / 1e3},
                    {"dur", event.duration_ns / 1e3},
                    {"args",
                     {{"instruction", event.instruction},
                      {"kernel", event.kernel},
                      {"flops", event.flops}}}});
  }
  return Dump({{"displayTimeUnit", "ns"}, {"traceEvents", list}},
              /*indent=*/-1);
}

}  // namespace rnnvm::cli
