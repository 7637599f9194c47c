#include "compiler/import/pytorch/ops/unsupported.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/import/common/advice.h"
#include "compiler/import/pytorch/ops/operators.h"
#include "compiler/import/pytorch/ops/results.h"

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

// These write an argument, although their names have no underscore to say so.
constexpr char kContainerWrites[] =
    "_set_item append clear Delete extend insert pop popitem remove reverse "
    "setdefault sort update";
constexpr char kNormalizations[] =
    "_batch_norm_with_update _native_batch_norm_legit batch_norm instance_norm "
    "native_batch_norm";
constexpr char kObservers[] =
    "_fused_moving_avg_obs_fq_helper fused_moving_avg_obs_fake_quant";

// These are not elementwise, but surely give new memory.
constexpr char kCopying[] =
    "addmm bmm cat concat concatenate embedding gather index index_select "
    "linear matmul mm stack";

bool IsListed(const char* list, std::string name) {
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  const std::vector<std::string> names = absl::StrSplit(list, ' ');
  return std::ranges::count(names, name) > 0;
}

bool IsInPlace(const std::string& name) {
  return name.starts_with("__") ? name.starts_with("__i") : name.ends_with('_');
}

// TorchScript spells out=(a, b) as two last keywords, named after the results.
bool EndsWithTwoOutputs(const Arguments& arguments) {
  const size_t count = arguments.size();
  return count > 2 && IsListed("max min values", arguments[count - 2].name) &&
         IsListed("indices max_values min_indices", arguments[count - 1].name);
}

// Whether the call may change argument `k`.
bool MayWrite(const std::string& name, const Arguments& arguments, size_t k) {
  const Object& object = arguments[k].object;
  const bool is_custom =
      name.find_first_of(":.") != std::string::npos && !IsOperator(name);
  if (is_custom || arguments[k].name == "out" ||
      (k + 2 >= arguments.size() && EndsWithTwoOutputs(arguments)))
    return true;
  if (k == 0)
    return IsInPlace(name) || (IsListed(kContainerWrites, name) &&
                               !object.IsTensor() && !object.Is<Poison>());
  // The running mean and variance follow the weight and the bias.
  if (IsListed(kNormalizations, name))
    return (k == 3 || k == 4) &&
           !(arguments.size() > 5 && Identical(arguments[5].object, Bool{0}));
  return k >= 3 && IsListed(kObservers, name);
}

// Whether the result may be a view of the first argument, or of its items.
bool MayGiveView(const std::string& name) {
  if (name == "to" || name == "type_as") return true;
  return !IsElementwise(name) && !IsInPlace(name) &&
         !IsListed(kCopying, name) && !IsListed(kRandom, name);
}

// Gives the poison, and spoils what the call may write.
Object Defer(Heap& heap, const std::string& name, const Arguments& arguments,
             const Poison& poison) {
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (!MayWrite(name, arguments, k)) continue;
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
  const auto poison_of = [&](const Object& object) {
    return object.Is<Poison>() ? object.As<Poison>() : heap.FindPoison(object);
  };
  std::optional<Poison> found;
  bool may_show_clean_tensor = false;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const Object& argument = arguments[k].object;
    const bool has_items = (argument.Is<List>() || argument.Is<Tuple>()) &&
                           poison_of(argument) == nullptr;
    for (const Object& object :
         has_items ? *heap.Items(argument).items : Objects{argument}) {
      const Poison* poison = poison_of(object);
      if (poison == nullptr) {
        may_show_clean_tensor |= object.IsTensor() && (k == 0 || has_items);
      } else if (poison->is_deferred && (!found || poison->may_be_view)) {
        // What is made of a spoiled tensor may be a view of that too.
        found = *poison;
      }
    }
  }
  if (!found) return std::nullopt;
  // A write through y.view_as(noise) would change y.
  found->may_be_view |= may_show_clean_tensor && MayGiveView(name);
  return Defer(heap, name, arguments, *found);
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
