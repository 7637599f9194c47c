// Buffer assignment. Producers write straight into the concatenation, update or
// output that wants their result.
//
// A consumer claims a value by offering it a destination. A claim is only a
// hint: the consumer still copies whatever it does not find in place.

#ifndef RNNVM_COMPILER_CODEGEN_BUFFER_ASSIGNMENT_H_
#define RNNVM_COMPILER_CODEGEN_BUFFER_ASSIGNMENT_H_

#include <functional>
#include <optional>
#include <vector>

#include "compiler/codegen/layouts.h"
#include "compiler/codegen/lifetimes.h"
#include "compiler/codegen/strided_view.h"
#include "compiler/codegen/writer.h"

namespace rnnvm::codegen {

struct Destination {
  StridedView place;
  // A later node writes over it, so it cannot hold a value that outlives its
  // consumer.
  bool overwritten = false;
  // The loop parameter that lives there until its last read.
  Value occupant;
  // It already holds all but the end of the value.
  bool is_appended_to = false;
};

struct Move {
  StridedView to;
  StridedView from;
  bool resizes = false;  // The register of `to` first gets the size of `to`.
};

class BufferAssignment {
 public:
  using Offer = std::function<std::optional<Destination>()>;

  // Without `shares`, every offer is refused.
  BufferAssignment(const ir::Graph& graph, Writer& writer, bool shares);

  // Offers a place to whatever makes `value` in `block`. `consumer` is null for
  // one of the block's results.
  void Claim(Value value, const Block& block, const Node* consumer,
             Offer offer);
  // Makes the claims of a block's nodes.
  void Enter(const Block& block);
  // Forgets the block's values, so that it can be emitted again.
  void Leave(const Block& block);
  void SetCurrentNode(const Node& node) { current_ = &node; }

  // Where a value is. This emits the code that writes a tensor of sizes.
  StridedView ViewOf(Value value);
  void SetView(Value value, StridedView place);
  // Where a node's output must go. The first call allocates it.
  Destination DestinationOf(Value output);
  void SetDestination(Value output, const StridedView& place);
  Order OrderOf(Value value) const { return layouts_.OrderOf(value); }
  bool shares() const { return shares_; }
  // Whether a Reshape's output has a destination, and is no view.
  bool IsCopied(const Node& reshape) const { return layouts_.Copies(reshape); }

  StridedView Allocate(DType dtype, const Shape& shape, const Order& order,
                       Storage storage = Storage::kTemporary);
  // Converts the type if need be, and does nothing if the two are one place.
  void Copy(const StridedView& to, const StridedView& from);
  // Each destination gets what its source held before any of them was written.
  void CopyInParallel(std::vector<Move> moves);
  StridedView Duplicate(const StridedView& from, const Order& order);

 private:
  struct Entry {
    std::optional<StridedView> place;
    std::optional<Destination> destination;
    std::vector<Offer> offers;
    // The last value in the chain of in-place updates that this one starts.
    Value last_version;
  };

  void ClaimInputs(const Node& node, const Block& block);
  bool IsUpdatedInPlace(const Node& node, int position) const;
  std::optional<Destination> Early(Value output);
  bool IsVacant(const Destination& destination) const;
  bool OverwritesOnlyItsOwn(Value output, const Destination& destination) const;
  bool Suits(Value output, const Destination& destination) const;
  StridedView PlaceConstant(Value constant);
  StridedView PlaceSizes(Value value, const std::vector<Expr>& elements);

  Writer& writer_;
  bool shares_;
  Layouts layouts_;
  Lifetimes lifetimes_;
  std::vector<Entry> entries_;
  const Node* current_ = nullptr;
  int offer_depth_ = 0;
};

// The view of each part of a concatenation.
std::vector<ViewSpec> PartSpecs(const Node& concat);

// How many of a node's first inputs start the outputs of the same positions,
// which it then updates in place.
int InPlaceOperands(const Node& node);

// An Update whose base is one repeated value. Its destination comes filled.
bool IsPadding(const Node& node);

}  // namespace rnnvm::codegen

#endif  // RNNVM_COMPILER_CODEGEN_BUFFER_ASSIGNMENT_H_
