// Fourier transforms, and what spectrograms do with their complex results.

#include <cmath>
#include <cstdint>

#include "compiler/import/common/elementwise.h"
#include "compiler/import/common/products.h"
#include "compiler/import/common/shape_ops.h"
#include "compiler/import/common/size_literals.h"
#include "compiler/import/pytorch/ops/operators.h"

namespace rnnvm::compiler::torch {
namespace {

Complex FromPairs(Builder& b, Value pairs) {
  b.CheckEqual(pairs.dim(-1), 2, "the size of the last axis");
  return {b.Select(pairs, -1, 0), b.Select(pairs, -1, 1)};
}

Complex ComplexInput(Call& call) {
  const Object input = call.Get(0);
  if (const auto* complex = input.As<Complex>()) return *complex;
  const Value real = call.Input();
  return {real, call.b.Full(real.shape(), 0, real.dtype())};
}

// The DFT of real values along `axis`, divided by pow(length, exponent).
Complex Transform(Builder& b, Value x, int axis, const Expr& length,
                  bool one_sided, double exponent) {
  const Value pairs = Dft(b, b.Unsqueeze(b.MoveAxis(x, axis, -1), -1), length,
                          one_sided, /*inverse=*/false);
  const double gain = std::pow(length.AsConstant().value_or(1), -exponent);
  return FromPairs(b, b.MoveAxis(Scale(b, pairs, gain), -2, axis));
}

Object Stft(Call& call) {
  Builder& b = call.b;
  Value x = call.Input();
  const Expr length = call.Size(1, "n_fft");
  const int64_t hop = ToKnownInt(
      call.heap, Int{call.Size(2, "hop_length", FloorDiv(length, 4))},
      "hop_length");
  const Expr window_length = call.Size(3, "win_length", length);
  const Value given = call.OptionalTensor(4, "window");
  const Expr margin = FloorDiv(length - window_length, 2);
  const Value window =
      b.Pad(given ? given : b.Full({window_length}, 1), {margin},
            {length - window_length - margin}, b.Scalar(0));
  if (call.Get(6).Is<std::string>())
    return b.Refuse(
        "this overload of stft is not supported. Call torch.stft from Python.");
  const Value frames = b.Mul(Frames(b, x, -1, length, hop), window);
  const Complex spectrum = Transform(
      b, SwapAxes(b, frames, -1, -2), x.rank() - 1, length,
      call.Flag(6, "onesided", true), call.Flag(5, "normalized") ? 0.5 : 0);
  if (call.Flag(7, "return_complex")) return spectrum;
  return b.Stack({spectrum.real, spectrum.imaginary}, -1);
}

Object RealFft(Call& call) {
  const Value x = call.Input();
  const int axis = call.Axis(2, "dim", x.rank(), -1);
  const std::string norm = call.String(3, "norm", "backward");
  const Expr length = call.Size(1, "n", x.dim(axis));
  NoteInteger(call.b, ir::Literal::Kind::kWindow, length, x.dim(axis));
  return Transform(call.b, x, axis, length,
                   /*one_sided=*/true,
                   norm == "forward" ? 1
                   : norm == "ortho" ? 0.5
                                     : 0);
}

// _fft_r2c, to which the other transforms decompose.
Object RealToComplex(Call& call) {
  const Value x = call.Input();
  const std::vector<int> axes = call.Axes(1, "dim", x.rank());
  if (axes.size() != 1)
    return call.b.Refuse("only transforms along one axis are supported");
  return Transform(call.b, x, axes[0], x.dim(axes[0]), call.Flag(3, "onesided"),
                   call.Integer(2, "normalization") / 2.0);
}

Value Abs(Call& call) {
  Builder& b = call.b;
  if (!call.Get(0).Is<Complex>()) return b.Map(Function::kAbs, {call.Input()});
  const Complex z = ComplexInput(call);
  const Value real_square = Square(b, z.real);
  return b.Map(Function::kSqrt, {b.Add(real_square, Square(b, z.imaginary))});
}

Lowering OfParts(const std::function<Value(Builder&, const Complex&)>& apply) {
  return [apply](Call& call) { return apply(call.b, ComplexInput(call)); };
}

}  // namespace

void AddSpectralOperators(OperatorTable& table) {
  table["_fft_r2c"] = RealToComplex;
  table["abs"] = Abs;
  table["angle"] = OfParts([](Builder& b, const Complex& z) {
    return b.Map(Function::kAtan2, {z.imaginary, z.real});
  });
  table["fft_rfft"] = RealFft;
  table["imag"] =
      OfParts([](Builder&, const Complex& z) { return z.imaginary; });
  table["is_complex"] = [](Call& call) {
    return Bool{call.Get(0).Is<Complex>()};
  };
  table["real"] = OfParts([](Builder&, const Complex& z) { return z.real; });
  table["stft"] = Stft;
  table["view_as_complex"] = [](Call& call) {
    return FromPairs(call.b, call.Input());
  };
  table["view_as_real"] = OfParts([](Builder& b, const Complex& z) {
    return b.Stack({z.real, z.imaginary}, -1);
  });
}

}  // namespace rnnvm::compiler::torch
