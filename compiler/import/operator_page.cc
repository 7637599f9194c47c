#include "compiler/import/operator_page.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler {
namespace {

constexpr char kIntroduction[] = R"(# Operators

A model with any other operator is refused, and so is an attribute, an input or an output that an
operator does not implement. This page is generated from the importers' tables:

```sh
cmake --build build/release --target list_operators
build/release/bin/list_operators > docs/operators.md
```

## Limits

| Subject | Limit |
|---|---|
| Rank | At most 8, and known while compiling |
| Types | `f32`, `f16`, `f64`, `i64`, `i32`, `i8`, `u8` and `bool`; `f16` is computed in `f32`, and so are products and layers on `f64` |
| Convolution | One or two spatial axes |
| Max pooling | No indices |
| `Resize` | No `antialias` or `tf_crop_and_resize`; scales are constant |
| Complex tensors | Only inside a PyTorch model: the result of a transform can be rearranged and taken apart |
| Fourier transforms | A constant length up to 4096, computed as a matrix product |
| Sequences | One that starts empty can only be appended to in a `Loop`, in every step |
| Quantized operators | 8-bit only; weights become floats, and products are computed in `f32` |
| Axes and slice steps | Known while compiling |
| Training and random operators | Refused |

## ONNX

Opsets 7 to 29, with external data and the model's own functions.

)";

constexpr char kAtenIntroduction[] = R"(
## PyTorch

One table serves `.pt2` and TorchScript. Each name also stands for its in-place form (`relu_`) and
its copying form (`view_copy`). [pytorch.md](pytorch.md) has the Python that TorchScript may use.

)";

template <typename Table>
using Families = std::vector<std::pair<const char*, void (*)(Table&)>>;

template <typename Table>
std::string Tabulate(const Families<Table>& families) {
  std::string text = "| Family | Operators |\n|---|---|\n";
  for (const auto& [title, add] : families) {
    Table table;
    add(table);
    std::vector<std::string> names;
    for (const auto& entry : table) names.push_back("`" + entry.first + "`");
    absl::StrAppend(&text, "| ", title, " | ", absl::StrJoin(names, ", "),
                    " |\n");
  }
  return text;
}

}  // namespace

std::string OperatorPage() {
  return absl::StrCat(kIntroduction, Tabulate(onnx::Families()),
                      kAtenIntroduction, Tabulate(torch::Families()));
}

}  // namespace rnnvm::compiler
