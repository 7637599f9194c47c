// Runs the layers of a Sequential or a functional model.

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/import/keras/call.h"

namespace rnnvm::compiler::keras {
namespace {

// [layer, node, tensor], to which Keras 2 may append the named arguments.
bool IsEndpoint(const Json& json) {
  return json.is_array() && json.size() >= 3 && json[0].is_string() &&
         json[1].is_number();
}

class Network {
 public:
  Network(Context& context, const Layer& model)
      : context_(context), b_(context.b), model_(model) {
    for (const Json& entry : model.config.at("layers"))
      entries_.push_back(&entry);
    for (size_t k = 0; k < entries_.size(); ++k)
      positions_[entries_[k]->at("name")] = k;
    context.budget.Spend(b_, static_cast<int64_t>(entries_.size()));
  }

  Tensors Run(const Tensors& inputs) {
    const std::vector<Json> sources =
        Endpoints(model_.config.at("input_layers"));
    if (sources.size() != inputs.size()) return Damaged();
    for (size_t k = 0; k < inputs.size(); ++k)
      results_[Find(sources[k], false)] = {inputs[k]};
    const std::vector<Json> sinks =
        Endpoints(model_.config.at("output_layers"));
    std::vector<Node> wanted;
    for (const Json& sink : sinks) wanted.push_back(Find(sink, true));
    for (const Node& node : Schedule(wanted)) {
      const Arguments arguments = ReadArguments(
          node, [&](const Json& at) { return Result(at, false); });
      results_[node] = Apply(context_, *model_.children[node.first], arguments);
      if (!b_.ok()) return Value();
    }
    Tensors outputs;
    for (const Json& sink : sinks) outputs.push_back(Result(sink, true));
    return outputs.empty() ? Damaged() : outputs;
  }

 private:
  // A layer's position, and the number of one of its calls.
  using Node = std::pair<size_t, int64_t>;
  using Resolver = std::function<Masked(const Json& endpoint)>;

  Value Damaged() {
    b_.SetSource(absl::StrCat("model '", model_.name, "'"));
    return b_.Refuse("its layers are not connected properly. Save it again.");
  }

  Node Find(const Json& endpoint, bool is_output) {
    const auto found = positions_.find(endpoint.at(0));
    if (found == positions_.end()) {
      Damaged();
      return {};
    }
    const Layer& layer = *model_.children[found->second];
    if (entries_[found->second]->at("inbound_nodes").size() <= 1)
      return {found->second, 0};
    // Building an inner model counts as its first call, in some places.
    const bool skips_one = context_.model.version.first == 2
                               ? layer.is_model()
                               : is_output && layer.type == "Functional";
    return {found->second, IntOf(b_, endpoint.at(1), "node") - skips_one};
  }

  Masked Result(const Json& endpoint, bool is_output) {
    const Tensors& all = results_[Find(endpoint, is_output)];
    const size_t index = IntOf(b_, endpoint.at(2), "tensor");
    if (index >= all.size()) return {Damaged()};
    Masked tensor = all[index];
    if (context_.unmasked.contains(tensor.identity)) tensor.mask = {};
    return tensor;
  }

  // Strips Keras's wrappers from an argument, and resolves its tensors.
  Json Decode(const Json& json, const Resolver& resolve, Arguments& arguments) {
    context_.budget.Spend(b_);
    const Json& type = Member(json, "class_name");
    if (type == "__keras_tensor__")
      return arguments.Add(resolve(json.at("config").at("keras_history")));
    if (type == "__ellipsis__") return "...";
    if (type == "__slice__")
      return Decode(json.at("config"), resolve, arguments);
    if (type == "__tuple__" || type == "__tensor__" || type == "__numpy__") {
      return Decode(json.contains("items") ? json.at("items")
                                           : json.at("config").at("value"),
                    resolve, arguments);
    }
    if (context_.model.version.first == 2 && IsEndpoint(json)) {
      if (json.size() > 3 && !json[3].empty())
        arguments.named = Decode(json[3], resolve, arguments);
      return json[0] == "_CONSTANT_VALUE" ? json[2]
                                          : arguments.Add(resolve(json));
    }
    if (!json.is_structured()) return json;
    Json decoded(json.type());
    for (const auto& [key, item] : json.items()) {
      Json& place = json.is_array() ? decoded.emplace_back() : decoded[key];
      place = Decode(item, resolve, arguments);
    }
    return decoded;
  }

  // TensorFlow 2.0 to 2.3 saved a function as a graph node, with a list of its
  // tensors, and its constants by position.
  void SpreadOperands(const Layer& layer, Arguments& arguments) {
    const Json tensors = arguments.positional[0];
    const Json& constants = layer.config.at("constants");
    Json& all = arguments.positional = Json::array();
    for (size_t next = 0; all.size() < tensors.size() + constants.size();) {
      const std::string position = std::to_string(all.size());
      all.push_back(constants.contains(position) ? constants[position]
                                                 : tensors.at(next++));
    }
    // Other attributes than types become settings, so unknown ones are refused.
    for (const auto& [key, value] :
         Member(layer.config.at("node_def"), "attr").items()) {
      if (key.starts_with('T')) continue;
      arguments.named[key == "keep_dims" ? "keepdims" : key] =
          value.contains("b") ? value["b"] : value;
    }
  }

  Arguments ReadArguments(const Node& node, const Resolver& resolve) {
    Arguments arguments;
    const Json& call =
        entries_[node.first]->at("inbound_nodes").at(node.second);
    if (context_.model.version.first == 2) {
      arguments.positional.push_back(Decode(call, resolve, arguments));
      const Layer& layer = *model_.children[node.first];
      if (layer.config.contains("node_def")) SpreadOperands(layer, arguments);
    } else {
      arguments.positional = Decode(call.at("args"), resolve, arguments);
      arguments.named = Decode(call.at("kwargs"), resolve, arguments);
    }
    if (!arguments.positional.is_array()) Damaged();
    return arguments;
  }

  // The calls that `wanted` need, in Keras's order: those furthest from an
  // output first. The order shows, since a layer may remove its input's mask.
  std::vector<Node> Schedule(const std::vector<Node>& wanted) {
    std::map<Node, std::vector<Node>> needs;
    std::map<Node, int> depths;
    std::vector<Node> order;
    // The flag is set once a node's needs have been pushed.
    std::vector<std::pair<Node, bool>> stack;
    for (size_t k = wanted.size(); k-- > 0;)
      stack.emplace_back(wanted[k], false);
    while (!stack.empty() && b_.ok()) {
      const auto [node, is_expanded] = stack.back();
      stack.pop_back();
      if (is_expanded) order.push_back(node);
      if (results_.contains(node) || needs.contains(node)) continue;
      std::vector<Node>& own = needs[node];
      ReadArguments(node, [&](const Json& endpoint) {
        own.push_back(Find(endpoint, false));
        return Masked();
      });
      stack.emplace_back(node, true);
      for (size_t k = own.size(); k-- > 0;) stack.emplace_back(own[k], false);
    }
    std::ranges::reverse(order);
    for (const Node& node : order) {
      for (const Node& need : needs[node])
        depths[need] = std::max(depths[need], depths[node] + 1);
    }
    std::ranges::stable_sort(order, {},
                             [&](const Node& node) { return -depths[node]; });
    return b_.ok() ? order : std::vector<Node>();
  }

  Context& context_;
  Builder& b_;
  const Layer& model_;
  std::vector<const Json*> entries_;
  std::map<std::string, size_t> positions_;
  std::map<Node, Tensors> results_;
};

}  // namespace

std::vector<Json> Endpoints(const Json& nested) {
  std::vector<Json> all;
  if (IsEndpoint(nested)) {
    all.push_back(nested);
  } else if (nested.is_structured()) {
    for (const Json& item : nested) {
      for (Json& endpoint : Endpoints(item)) all.push_back(std::move(endpoint));
    }
  }
  return all;
}

Tensors ApplyModel(Context& context, const Layer& model,
                   const Tensors& inputs) {
  if (model.type == "Functional") return Network(context, model).Run(inputs);
  Tensors tensors = inputs;
  for (const Layer* layer : model.children) {
    if (layer->type != "InputLayer")
      tensors = Apply(context, *layer, Arguments::Of(tensors));
  }
  return tensors;
}

}  // namespace rnnvm::compiler::keras
