// The fast Fourier transform that kernels/cpu/fft.h describes.

#include "kernels/cpu/fft.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/cpu/routines.h"
#include "kernels/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/fft.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rnnvm::kernels::cpu::HWY_NAMESPACE {
namespace {

struct Complex {
  // An implicit constructor would lack the target's instruction set.
  HWY_INLINE Complex() : real(Zeros()), imaginary(Zeros()) {}
  HWY_INLINE Complex(Vector real, Vector imaginary)
      : real(real), imaginary(imaginary) {}
  Vector real;
  Vector imaginary;
};

HWY_INLINE Complex Sum(const Complex& a, const Complex& b) {
  return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)};
}

HWY_INLINE Complex Difference(const Complex& a, const Complex& b) {
  return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)};
}

HWY_INLINE Complex Product(const Complex& a, const Complex& b) {
  return {hn::NegMulAdd(a.imaginary, b.imaginary, hn::Mul(a.real, b.real)),
          hn::MulAdd(a.imaginary, b.real, hn::Mul(a.real, b.imaginary))};
}

HWY_INLINE Complex Root(Rows<const float> roots, int64_t k) {
  return {Splat(roots[0][k]), Splat(roots[1][k])};
}

// Only for scratch memory, which is padded.
HWY_INLINE Complex ReadAt(Rows<float> from, int64_t i) {
  return {Read(from[0] + i), Read(from[1] + i)};
}

HWY_INLINE void WriteAt(const Complex& z, Rows<float> to, int64_t i,
                        int64_t count) {
  Write(z.real, to[0] + i, count);
  Write(z.imaginary, to[1] + i, count);
}

// Exchanging the two parts, before and after, makes a transform its inverse.
Rows<float> Exchanged(Rows<float> z) { return {z[1], -z.stride}; }

// One Stockham pass. It splits transforms of radix * groups rows, each of
// `width` elements, into transforms of `groups` rows that are `radix` times as
// wide.
struct Pass {
  Rows<float> out;
  Rows<float> in;
  Rows<const float> roots;
  int64_t root_step;  // Between the roots of order radix * groups.
  int64_t radix;
  int64_t groups;
  int64_t width;
};

template <int kRadix>
void Butterflies(const Pass pass) {
  for (int64_t group = 0; group < pass.groups; ++group) {
    Complex twiddles[kRadix];
    RNNVM_UNROLLED for (int k = 1; k < kRadix; ++k) twiddles[k] =
        Root(pass.roots, group * k * pass.root_step);
    for (int64_t i = 0; i < pass.width; i += kLanes) {
      Complex x[kRadix];
      RNNVM_UNROLLED for (int k = 0; k < kRadix; ++k) x[k] =
          ReadAt(pass.in, (group + k * pass.groups) * pass.width + i);
      RNNVM_UNROLLED for (int k = 0; k < kRadix / 2; ++k) {
        const Complex other = x[k + kRadix / 2];
        x[k + kRadix / 2] = Difference(x[k], other);
        x[k] = Sum(x[k], other);
      }
      if constexpr (kRadix == 4) {
        const Complex turned = {x[3].imaginary, hn::Neg(x[3].real)};
        const Complex second = Difference(x[0], x[1]);
        x[0] = Sum(x[0], x[1]);
        x[1] = Sum(x[2], turned);
        x[3] = Difference(x[2], turned);
        x[2] = second;
      }
      RNNVM_UNROLLED for (int k = 0; k < kRadix; ++k) {
        WriteAt(k == 0 ? x[k] : Product(x[k], twiddles[k]), pass.out,
                (group * kRadix + k) * pass.width + i, pass.width - i);
      }
    }
  }
}

// For any other prime, at a cost of `radix` products for each element.
void DirectSums(const Pass pass) {
  for (int64_t group = 0; group < pass.groups; ++group) {
    for (int64_t k = 0; k < pass.radix; ++k) {
      const Complex twiddle = Root(pass.roots, group * k * pass.root_step);
      for (int64_t i = 0; i < pass.width; i += kLanes) {
        Complex sum = ReadAt(pass.in, group * pass.width + i);
        for (int64_t j = 1, turn = k; j < pass.radix; ++j, turn += k) {
          if (turn >= pass.radix) turn -= pass.radix;
          const Complex x =
              ReadAt(pass.in, (group + j * pass.groups) * pass.width + i);
          sum = Sum(sum, Product(x, Root(pass.roots,
                                         turn * pass.groups * pass.root_step)));
        }
        WriteAt(Product(sum, twiddle), pass.out,
                (group * pass.radix + k) * pass.width + i, pass.width - i);
      }
    }
  }
}

// Each pass writes to `spare`, and then the two trade places.
void TransformColumns(const Fft& fft, int64_t rows, int64_t width,
                      Rows<float>& data, Rows<float>& spare) {
  for (int64_t root_step = fft.is_real ? 2 * width : width; rows > 1;) {
    int64_t radix = rows % 4 == 0 ? 4 : 2;
    while (rows % radix != 0) ++radix;
    rows /= radix;
    const Pass pass = {spare, data, fft.roots, root_step, radix, rows, width};
    if (radix == 4) {
      Butterflies<4>(pass);
    } else if (radix == 2) {
      Butterflies<2>(pass);
    } else {
      DirectSums(pass);
    }
    width *= radix;
    root_step *= radix;
    std::swap(data, spare);
  }
}

void TransformPoints(const Fft& fft, Rows<float>& data, Rows<float>& spare) {
  const int64_t points = fft.points();
  const Rows<const float> twiddles = fft.twiddles;
  if (fft.inverse) data = Exchanged(data);
  TransformColumns(fft, fft.rows, fft.columns, data, spare);
  for (int64_t i = 0; i < points; i += kLanes) {
    const Complex twiddle = {Read(twiddles[0] + i, points - i),
                             Read(twiddles[1] + i, points - i)};
    WriteAt(Product(ReadAt(data, i), twiddle), spare, i, kLanes);
  }
  const Move transposition = {fft.columns, fft.rows, fft.rows,
                              1,           1,        fft.columns};
  for (const int part : {0, 1})
    fft.routines->move(transposition, data[part], spare[part]);
  TransformColumns(fft, fft.columns, fft.rows, data, spare);
  if (fft.inverse) data = Exchanged(data);
}

// Converts between the spectrum of a real signal, and that of its even and odd
// samples as complex points. `in` has one element more than there are points.
void Untangle(const Fft& fft, Rows<float> out, Rows<float> in, int64_t count) {
  const Rows<const float> roots = fft.roots;
  const int64_t last = fft.points() - kLanes + 1;
  const Vector sign = Splat(fft.inverse ? 1 : -1);
  for (int64_t k = 0; k < count; k += kLanes) {
    const Complex backwards = ReadAt(in, last - k);
    const Complex mirror = {hn::Reverse(kFloats, backwards.real),
                            hn::Neg(hn::Reverse(kFloats, backwards.imaginary))};
    const Complex turn = {Read(roots[1] + k, count - k),
                          hn::Mul(sign, Read(roots[0] + k, count - k))};
    const Complex z = ReadAt(in, k);
    WriteAt(Sum(Sum(z, mirror), Product(Difference(z, mirror), turn)), out, k,
            count - k);
  }
}

void Weigh(float* out, const float* in, int64_t count, float scale = 1,
           const float* window = nullptr) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector x = hn::Mul(Read(in + i, count - i), Splat(scale));
    if (window != nullptr) x = hn::Mul(x, Read(window + i, count - i));
    Write(x, out + i, count - i);
  }
}

void Transform(const Fft& fft, Rows<float> out, Rows<const float> in,
               const float* window, float* scratch) {
  const int64_t points = fft.points();
  const int64_t stride = fft.part_stride();
  Rows<float> data = {scratch + kMaxLanes, stride};
  Rows<float> spare = {data[2], stride};
  if (!fft.is_real) {
    for (const int part : {0, 1})
      Weigh(data[part], in[part], points, fft.scale,
            fft.inverse ? nullptr : window);
    TransformPoints(fft, data, spare);
    for (const int part : {0, 1})
      Weigh(out[part], data[part], points, 1, fft.inverse ? window : nullptr);
  } else if (fft.inverse) {
    for (const int part : {0, 1}) Weigh(spare[part], in[part], points + 1);
    spare[1][0] = spare[1][points] = 0;
    Untangle(fft, data, spare, points);
    TransformPoints(fft, data, spare);
    float* samples = std::min(spare[0], spare[1]);
    for (int64_t i = 0; i < points; i += kLanes)
      hn::StoreInterleaved2(Read(data[0] + i), Read(data[1] + i), kFloats,
                            samples + 2 * i);
    Weigh(out[0], samples, fft.length, fft.scale, window);
  } else {
    Weigh(spare[0], in[0], fft.length, fft.scale / 2, window);
    for (int64_t i = 0; i < points; i += kLanes) {
      Complex z;
      hn::LoadInterleaved2(kFloats, spare[0] + 2 * i, z.real, z.imaginary);
      WriteAt(z, data, i, kLanes);
    }
    TransformPoints(fft, data, spare);
    for (const int part : {0, 1}) data[part][points] = data[part][0];
    Untangle(fft, out, data, points + 1);
  }
}

void InstallFft(Routines& routines) { routines.fft = Transform; }

}  // namespace
}  // namespace rnnvm::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
RNNVM_EXPORT_INSTALL(InstallFft)
#endif
