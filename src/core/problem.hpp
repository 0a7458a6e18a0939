#pragma once

#include <array>
#include <bit>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

#include "core/arithmetic.hpp"

namespace cliffless {

enum class Op : std::uint8_t { matmul, linear, convert, softmax, log_softmax };
inline constexpr std::array kOpNames = {"matmul", "linear", "convert", "softmax", "log_softmax"};
constexpr const char* name_of(Op op) { return kOpNames[static_cast<std::size_t>(op)]; }
constexpr bool is_product(Op op) { return op == Op::matmul || op == Op::linear; }

inline constexpr int kMaxBatchRank = kMaxRank - 2;

/// The type and strides of one operand.
struct Operand {
  DType dtype = DType::f32;
  Index row_stride = 0;
  Index col_stride = 0;
  std::array<Index, kMaxBatchRank> batch_strides{};
  /// Only for a complex A or B.
  bool conjugate = false;

  friend bool operator==(const Operand&, const Operand&) = default;
};

/// All that a plan may depend on. `linear` is a product too, with B = Wᵀ. For the other
/// operations, see tensor_problem.hpp.
struct Problem {
  Op op = Op::matmul;
  Accuracy accuracy = Accuracy::strict;
  /// B is a PackedMatrix, and its strides are zero.
  bool packed = false;
  /// For conversion and softmax, C lies where A does.
  bool in_place = false;
  bool saturate = false;
  Device device;
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Dims batch;
  Operand a;  // M x K
  Operand b;  // K x N
  Operand c;  // M x N

  bool on_device() const { return device.kind != Device::Kind::cpu; }
  Index batch_count() const;
  /// Of the output.
  Index elements() const { return batch_count() * m * n; }
  /// A product's alone, as the classical algorithm needs them: 2MNK, or 8MNK if it is complex.
  double flops() const;
  DType accumulator_type() const {
    const auto any = [&](DType type) {
      return a.dtype == type || b.dtype == type || c.dtype == type;
    };
    if (!is_complex(c.dtype)) return any(DType::f64) ? DType::f64 : DType::f32;
    return any(DType::f64) || any(DType::c128) ? DType::c128 : DType::c64;
  }

  friend bool operator==(const Problem&, const Problem&) = default;
};

/// Whether f32 activations may be rounded to the weights' bf16.
inline bool may_round_activations(const Problem& problem) {
  return problem.op == Op::linear && problem.accuracy == Accuracy::relaxed &&
         problem.a.dtype == DType::f32 && problem.b.dtype == DType::bf16;
}

/// Rewrites a product in its simplest equal form: batch axes are merged where strides allow, a
/// batch that shares B becomes more rows, and an axis of length 1 gets stride 1.
void simplify(Problem& problem);

/// A complex number, for kernels, which may share no code with the standard library.
template <class T>
struct Factor {
  T re = 1;
  T im = 0;
};

/// By its bits: a comparison would take a subnormal for zero, if the caller's mode flushes those.
inline bool is_zero(double x) {
  auto bits = std::bit_cast<std::uint64_t>(x);
  asm("" : "+r"(bits));  // Or clang makes a comparison of it again.
  return bits << 1 == 0;
}

/// What a call adds to its problem.
struct Arguments {
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  double alpha = 1;
  double beta = 0;
  /// N values to add to each row of C, or null. Only with beta = 0.
  const void* bias = nullptr;
  DType bias_type = DType::f32;
  Index bias_stride = 0;
  bool zero_masked_rows = false;
  /// For a complex C. An alpha that is not real stands here, and `alpha` is then 1.
  Factor<double> complex_alpha{};
  double beta_imag = 0;
  /// On a device the four pointers are its handles, and the operands are these many bytes in.
  struct Offsets {
    Index a = 0;
    Index b = 0;
    Index c = 0;
    Index bias = 0;
  } offsets{};
};

}  // namespace cliffless
