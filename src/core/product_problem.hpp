// `matmul` and `linear`, whose B is Wᵀ. core/problem.hpp says what the members are for.
#pragma once

#include <cliffless/options.hpp>
#include <string>
#include <string_view>

#include "core/factor.hpp"
#include "core/operands.hpp"

namespace cliffless {

/// Which matrix of a stack each product of a batch takes as its B.
struct ExpertChoice {
  /// Integers with two axes, whose row-major order is that of the batch. A product whose id is not
  /// an expert's is left out.
  View ids;
  Index count;
  /// From one matrix to the next.
  Index bytes;
};

struct ProductArguments {
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  double alpha = 1;
  double beta = 0;
  /// N values to add to each row of C, or null. Only with beta = 0.
  const void* bias = nullptr;
  DType bias_type = DType::f32;
  Index bias_stride = 0;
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
  /// If the problem `gathers`.
  const ExpertChoice* experts = nullptr;
};

inline ProductArguments arguments_of(const View& a, const View& b, const View& c) {
  return {.a = a.data,
          .b = b.data,
          .c = const_cast<void*>(c.data),
          .offsets = {a.offset, b.offset, c.offset}};
}

enum class ProductOp : std::uint8_t { matmul, linear };

struct ProductProblem {
  using Arguments = ProductArguments;
  static constexpr std::array kNames = {"matmul", "linear"};

  ProductOp op = ProductOp::matmul;
  Accuracy accuracy = Accuracy::strict;
  /// B is a PackedMatrix, and its strides are zero.
  bool packed = false;
  /// When strict, a row's bits may not depend on M. Those on packed weights never do.
  bool any_batch = false;
  /// On a device: the arguments choose each B from a stack of experts.
  bool gathers = false;
  Device device;
  Index m = 0;
  Index n = 0;
  Index k = 0;
  Dims batch;
  Operand a;  // M x K
  Operand b;  // K x N
  Operand c;  // M x N

  bool on_device() const { return device.kind != Device::Kind::cpu; }
  Index batch_count() const { return count_of(batch); }

  static ProductProblem parse(std::string_view word);
  std::string word() const;
  const char* name() const { return kNames[static_cast<std::size_t>(op)]; }

  Sizes sizes() const { return {batch_count(), m, n, k}; }
  Index elements() const { return batch_count() * m * n; }
  /// As the classical algorithm needs them: 2MNK, or 8MNK if it is complex.
  double flops() const;
  Traffic traffic() const { return views().traffic(); }
  DType accumulator_type() const {
    const auto any = [&](DType type) {
      return a.dtype == type || b.dtype == type || c.dtype == type;
    };
    if (!is_complex(c.dtype)) return any(DType::f64) ? DType::f64 : DType::f32;
    return any(DType::f64) || any(DType::c128) ? DType::c128 : DType::c64;
  }

  std::string tuning_class() const;
  bool is_like(const ProductProblem& other) const {
    return op == other.op && packed == other.packed && a.is_like(other.a) && b.is_like(other.b) &&
           c.is_like(other.c);
  }
  bool is_usually_cold() const { return op == ProductOp::linear && m <= 16; }
  ProductProblem awkward(Index most) const;

  OperandViews views() const;
  static Arguments arguments_for(const OperandViews& views) {
    return arguments_of(views.inputs[0], views.inputs[1], views.output);
  }

  friend bool operator==(const ProductProblem&, const ProductProblem&) = default;
};

/// Whether f32 activations may be rounded to the weights' bf16.
inline bool may_round_activations(const ProductProblem& problem) {
  return problem.op == ProductOp::linear && problem.accuracy == Accuracy::relaxed &&
         problem.a.dtype == DType::f32 && problem.b.dtype == DType::bf16;
}

/// Rewrites a product in its simplest equal form: batch axes are merged where strides allow, a
/// batch that shares B becomes more rows, and an axis of length 1 gets stride 1.
void simplify(ProductProblem& problem);

}  // namespace cliffless
