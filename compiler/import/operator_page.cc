#include "compiler/import/import.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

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
| Types | `f32`, `f16`, `f64`, `i64`, `i32`, `i16`, `i8`, `u8` and `bool`; `f16` is computed in `f32`, and so are products and layers on `f64` |
| Convolution | One or two spatial axes |
| Max pooling | No indices |
| `Resize` | No `antialias` or `tf_crop_and_resize`; scales are constant |
| Complex tensors | Only inside a PyTorch model, not as its inputs or outputs. They take the moves, sums, products, quotients, real powers, `abs`, `exp`, `log` and `sqrt` |
| Fourier transforms | A constant length up to 2²⁰, computed in `f32` |
| Sequences | One that starts empty can only be appended to in a `Loop`, in every step |
| Quantized operators | 8-bit only. Dynamically quantized layers stay `int8`; the rest is computed in `f32` |
| Axes and slice steps | Known while compiling |
| Training and random operators | Refused |
)";

}  // namespace

std::string OperatorTable(const std::vector<OperatorFamily>& families) {
  std::string table = "| Family | Operators |\n|---|---|\n";
  for (const auto& [title, operators] : families) {
    absl::StrAppend(&table, "| ", title, " | `",
                    absl::StrJoin(operators, "`, `"), "` |\n");
  }
  return table;
}

std::string OperatorPage() {
  std::string page = kIntroduction;
  for (const Importer& importer : kImporters) {
    absl::StrAppend(&page, "\n## ", importer.name, "\n\n",
                    importer.introduction, "\n\n",
                    OperatorTable(importer.families()));
  }
  return page;
}

}  // namespace rnnvm::compiler
