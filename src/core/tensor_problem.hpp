// Conversion and softmax take a tensor x to a tensor y of its shape. core/problem.hpp says what the
// members are for.
#pragma once

#include <cliffless/options.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/operands.hpp"

namespace cliffless {

struct TensorArguments {
  const void* x = nullptr;
  void* y = nullptr;
  /// On a device the pointers are its handles, and the operands are these many bytes in.
  Index x_offset = 0;
  Index y_offset = 0;
};

inline TensorArguments arguments_of(const View& x, const View& y) {
  return {x.data, const_cast<void*>(y.data), x.offset, y.offset};
}

/// What the two share. Both operands are a batch of M x N.
struct TensorProblem {
  Accuracy accuracy = Accuracy::strict;
  /// y lies where x does.
  bool in_place = false;
  Device device;
  Index m = 0;
  Index n = 0;
  Dims batch;
  Operand x;
  Operand y;

  Index batch_count() const { return count_of(batch); }

  Sizes sizes() const { return {batch_count(), m, n, 1}; }
  Index elements() const { return batch_count() * m * n; }
  static double flops() { return 0; }
  Traffic traffic() const { return views().traffic(); }
  DType accumulator_type() const {
    return x.dtype == DType::f64 || y.dtype == DType::f64 ? DType::f64 : DType::f32;
  }
  std::string tuning_class() const;
  bool is_like(const TensorProblem& other) const {
    return in_place == other.in_place && x.is_like(other.x) && y.is_like(other.y);
  }
  static bool is_usually_cold() { return false; }
  TensorProblem awkward_tensors(Index most) const;
  OperandViews views() const;

  friend bool operator==(const TensorProblem&, const TensorProblem&) = default;
};

/// N is the output's innermost axis, and M the input's if that is another.
struct ConvertProblem : TensorProblem {
  using Arguments = TensorArguments;
  static constexpr std::array kNames = {"convert"};

  bool saturate = false;

  static ConvertProblem parse(std::string_view word);
  std::string word() const;
  static const char* name() { return kNames[0]; }
  ConvertProblem awkward(Index most) const { return {awkward_tensors(most), saturate}; }
  static Arguments arguments_for(const OperandViews& views) {
    return arguments_of(views.inputs[0], views.output);
  }

  friend bool operator==(const ConvertProblem&, const ConvertProblem&) = default;
};

struct SoftmaxArguments : TensorArguments {
  bool zero_masked_rows = false;
};

/// It runs along N.
struct SoftmaxProblem : TensorProblem {
  using Arguments = SoftmaxArguments;
  static constexpr std::array kNames = {"softmax", "log_softmax"};

  bool log = false;

  static SoftmaxProblem parse(std::string_view word);
  std::string word() const;
  const char* name() const { return kNames[log ? 1 : 0]; }
  bool is_like(const SoftmaxProblem& other) const {
    return log == other.log && TensorProblem::is_like(other);
  }
  SoftmaxProblem awkward(Index most) const { return {awkward_tensors(most), log}; }
  static Arguments arguments_for(const OperandViews& views) {
    return {arguments_of(views.inputs[0], views.output)};
  }

  friend bool operator==(const SoftmaxProblem&, const SoftmaxProblem&) = default;
};

struct DescribedTensors {
  TensorProblem problem;
  /// Where it starts, in elements from the views' `data`: every axis of its output ascends.
  Index x_offset = 0;
  Index y_offset = 0;
  /// Whether y could lie where x does.
  bool fits_in_place = false;
};

/// The simplified problem for non-empty views. A softmax has an axis, and a conversion has none.
DescribedTensors describe_tensors(const View& x, const View& y, std::optional<int> axis);

}  // namespace cliffless
