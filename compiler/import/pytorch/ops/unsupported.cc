#include "compiler/import/pytorch/ops/unsupported.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/advice.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

constexpr char kRandom[] =
    "_sample_dirichlet _standard_gamma bernoulli binomial cauchy exponential "
    "geometric log_normal multinomial normal "
    "poisson rand rand_like randint randint_like randn randn_like random "
    "randperm rrelu_with_noise uniform";

// run_decompositions() spells these with operators that the table has.
constexpr char kDecomposable[] =
    "addr aminmax argwhere atleast_1d atleast_2d atleast_3d block_diag "
    "cartesian_prod channel_shuffle column_stack combinations count_nonzero "
    "cross cumulative_trapezoid deg2rad diagflat dsplit dstack fft_fftshift "
    "fft_hfft fft_hfft2 fft_hfftn fft_ifftshift fft_irfft2 fft_irfftn fliplr "
    "flipud float_power gradient hsplit inner isclose isin isneginf isposinf "
    "isreal kron linalg_cross linalg_diagonal linalg_matrix_power "
    "linalg_multi_dot linalg_vander linalg_vecdot logaddexp2 logit logspace mH "
    "matrix_H max_unpool2d max_unpool3d meshgrid msort nanquantile "
    "pairwise_distance pixel_unshuffle positive quantile rad2deg ravel renorm "
    "rot90 special_entr special_ndtr special_xlog1py sum_to_size take "
    "take_along_dim tensordot trace trapezoid trapz vdot vsplit xlogy";

bool IsListed(const char* list, std::string name) {
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  const std::vector<std::string> names = absl::StrSplit(list, ' ');
  return std::ranges::count(names, name) > 0;
}

// The operator may write its first argument, `out`, or if it is not ATen's,
// any.
Object Defer(Heap& heap, const std::string& name, const Arguments& arguments,
             const Poison& poison) {
  const bool is_custom =
      name.find_first_of(":.") != std::string::npos && !IsOperator(name);
  const bool is_in_place =
      name.starts_with("__") ? name.starts_with("__i") : name.ends_with('_');
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (!is_custom && !(is_in_place && k == 0) && arguments[k].name != "out")
      continue;
    const Object& written = arguments[k].object;
    const auto* unknown = written.As<Poison>();
    if (const auto* tensor = written.As<Tensor>()) {
      heap.Spoil(*tensor, poison);
    } else if (unknown ? unknown->may_be_view
                       : !written.IsNumber() && !written.Is<None>()) {
      return heap.Mismatch(poison, "");
    }
  }
  return poison;
}

}  // namespace

std::string UnsupportedMessage(const std::vector<std::string>& names) {
  const auto is_random = [](const std::string& name) {
    return IsListed(kRandom, name);
  };
  const std::string list =
      absl::StrCat("unsupported operators: ", absl::StrJoin(names, ", "), ". ");
  if (const auto random = std::ranges::find_if(names, is_random);
      random != names.end())
    return absl::StrCat(list, "The result of ", *random, " is random. ",
                        kRandomRemedy);
  if (std::ranges::count(names, "_nested_tensor_from_mask") > 0)
    return list +
           "Make the TransformerEncoder with enable_nested_tensor=False.";
  if (std::ranges::all_of(names, [](const std::string& name) {
        return IsListed(kDecomposable, name);
      }))
    return list +
           "Export the model with PyTorch's decompositions: "
           "torch.export.save(torch.export.export(model, "
           "example_inputs).run_decompositions(), 'model.pt2')";
  return list +
         "Move this part out of the module, or leave out the outputs that need "
         "it with --keep-output.";
}

Object Unsupported(Heap& heap, const std::string& name,
                   const Arguments& arguments) {
  const bool is_random = IsListed(kRandom, name);
  // Any other call that takes no tensor may change a list or a mode.
  const bool is_computation =
      is_random || std::ranges::any_of(arguments, [](const Argument& argument) {
        return argument.object.IsTensor();
      });
  if (!heap.defers_unsupported || !is_computation)
    return heap.b.Refuse(UnsupportedMessage({name}));
  return Defer(heap, name, arguments,
               {absl::StrCat("it needs ", heap.b.source(), ": ",
                             UnsupportedMessage({name})),
                /*is_deferred=*/true, /*may_be_view=*/!is_random});
}

std::optional<Object> PassOnPoison(Heap& heap, const std::string& name,
                                   const Arguments& arguments) {
  if (!heap.defers_unsupported) return std::nullopt;
  std::optional<Poison> found;
  const auto look_at = [&](const Object& object) {
    const Poison* poison =
        object.Is<Poison>() ? object.As<Poison>() : heap.FindPoison(object);
    if (poison == nullptr || !poison->is_deferred) return;
    // What is made of a spoiled tensor may be a view of that too.
    if (!found || poison->may_be_view) found = *poison;
  };
  for (const Argument& argument : arguments) {
    look_at(argument.object);
    if (found || (!argument.object.Is<List>() && !argument.object.Is<Tuple>()))
      continue;
    const Tuple items = heap.Items(argument.object);
    for (const Object& item : *items.items) look_at(item);
  }
  return found ? std::optional(Defer(heap, name, arguments, *found))
               : std::nullopt;
}

Value RefuseTraining(Heap& heap, const char* what) {
  if (!heap.is_in_script)
    return Refuse(heap.b, what,
                  " was saved in training mode, so its result is random. ",
                  kTrainingRemedy);
  return Refuse(heap.b, what,
                " is called with training=True, so it is random even in eval "
                "mode. Pass training=self.training, "
                "or pass its mask in as an input.");
}

void RequireNoAutocast(Heap& heap, const Object& device,
                       const Object& enabled) {
  if (Identical(device, std::string("cpu")) && ToCondition(heap, enabled) != 0)
    heap.b.Refuse(
        "autocast is on, and would compute in 16 bits. Give it enabled=False.");
}

}  // namespace rnnvm::compiler::torch
