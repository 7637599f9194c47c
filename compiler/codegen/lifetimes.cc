#include "compiler/codegen/lifetimes.h"

namespace rnnvm::codegen {

Lifetimes::Lifetimes(const ir::Graph& graph, const Layouts& layouts)
    : layouts_(layouts), lives_(graph.value_count()) {
  for (int id = 0; id < lives_.size(); ++id) lives_[id].root = id;
  Scan(graph.body);
  for (const ir::Port& output : graph.outputs) Read(output.value);
  for (const ir::State& state : graph.states) Read(state.next);
}

void Lifetimes::Scan(const Block& block) {
  for (const Value param : block.params) lives_[param.id()].block = &block;
  int& position = cursor_[&block];
  for (const Node* node : block.nodes) {
    positions_[node] = position;
    for (const Value output : node->outputs) lives_[output.id()].block = &block;
    if (node->op == Op::kView ||
        (node->op == Op::kReshape && !layouts_.Copies(*node))) {
      lives_[node->outputs[0].id()].root = lives_[node->inputs[0].id()].root;
    } else {
      for (const Value input : node->inputs) Read(input);
    }
    for (const Block* inner : node->blocks) Scan(*inner);
    ++position;
  }
  for (const Value result : block.results) Read(result);
}

void Lifetimes::Read(Value value) {
  if (!value) return;
  Life& life = lives_[lives_[value.id()].root];
  if (life.block == nullptr) return;
  const int position = cursor_[life.block];
  life.reads_there = position == life.last_read ? life.reads_there + 1 : 1;
  life.last_read = position;
}

bool Lifetimes::EndsBy(Value value, const Node& node, int allowed) const {
  const Life& life = lives_[lives_[value.id()].root];
  const int position = positions_.at(&node);
  return life.last_read < position ||
         (life.last_read == position && life.reads_there <= allowed);
}

}  // namespace rnnvm::codegen
