// What the descriptions of operations are made of.
#pragma once

#include <array>
#include <cliffless/view.hpp>
#include <numeric>
#include <span>

#include "core/arithmetic.hpp"

namespace cliffless {

inline constexpr int kMaxBatchRank = kMaxRank - 2;
inline constexpr int kMostInputs = 6;

inline Index count_of(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies{});
}

/// The type and strides of a batch of matrices.
struct Operand {
  DType dtype = DType::f32;
  Index row_stride = 0;
  Index col_stride = 0;
  std::array<Index, kMaxBatchRank> batch_strides{};
  /// Only for a complex input.
  bool conjugate = false;

  /// For a tuning's class: by rows, by columns, or scattered.
  char layout() const { return col_stride == 1 ? 'n' : row_stride == 1 ? 't' : 's'; }
  bool is_like(const Operand& other) const {
    return dtype == other.dtype && (row_stride == 1) == (other.row_stride == 1) &&
           (col_stride == 1) == (other.col_stride == 1);
  }
  /// With no data.
  View view(const Dims& batch, Index rows, Index cols) const;
  /// Its type, and its order of rows and columns, with no gaps and one batch axis at most.
  Operand compact(Index rows, Index cols, bool batched) const;

  friend bool operator==(const Operand&, const Operand&) = default;
};

/// An odd size of at most about `limit`.
constexpr Index odd_size(Index size, Index limit) { return lesser(size, limit) | 1; }

/// The four sizes that a problem's work grows with: the batch, and a product's M, N and K.
using Sizes = std::array<Index, 4>;

/// The bytes of each operand that a problem must read or write at least once.
struct Traffic {
  std::array<Index, kMostInputs> read{};
  Index written = 0;

  Index total() const { return std::accumulate(read.begin(), read.end(), written); }
};

/// A problem's operands, with data or without.
struct OperandViews {
  OperandViews(std::initializer_list<View> first_inputs, const View& result);

  void add_input(const View& view) { inputs[count++] = view; }
  std::span<const View> all_inputs() const { return std::span(inputs).first(count); }
  MutableView writable_output() const;
  Traffic traffic() const;

  std::array<View, kMostInputs> inputs;
  int count = 0;
  View output;
  /// The output lies where the first input does.
  bool in_place = false;
  /// The second input is the transpose of a matrix that is packed beforehand.
  bool packed = false;
};

}  // namespace cliffless
