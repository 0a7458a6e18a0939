// From a checkpoint's codes and scales, wherever they lie, to blocks with the same values.
#pragma once

#include "core/arithmetic.hpp"
#include "io/layers.hpp"

namespace cliffless {

/// A scale for each `rows` x `columns` weights.
struct Scales {
  /// Of a real type, with two axes.
  View view;
  Index rows = 1;
  Index columns = 1;
};

/// 4-bit integers, eight to a 32-bit word, as a matrix with a row for each output.
struct Nibbles {
  /// Null if all are 8.
  const void* words = nullptr;
  /// The words from one place on an axis to the next, where eight rows or columns are one place.
  Index row_stride = 0;
  Index column_stride = 0;
  /// Whether a word has eight rows, and not eight columns.
  bool has_rows = false;
  /// A hexadecimal digit for each of the eight, the first one last: its nibble.
  std::uint32_t order = 0x76543210;
  /// To each number.
  int added = 0;
};

/// Weight (n, k) is scale·(code - zero), of group k / scales.columns.
struct IntegerLayer {
  Index n = 0;
  Index k = 0;
  Nibbles codes;
  Nibbles zeros;
  /// Of f16 or bf16.
  Scales scales;
};

/// In q4_0 if that has the same values, and otherwise int4. With an order, column j has the codes
/// of column order[j].
StoredLayers::Made integer_blocks(const IntegerLayer& layer, std::vector<Index> order = {});
/// For columns that are each in a group of their own choosing: real weights of the scales' type.
StoredLayers::Made integer_values(const IntegerLayer& layer, const std::vector<Index>& groups);
StoredLayers::Made fp8_blocks(const View& codes, const Scales& scales);
/// `codes` is (..., K / 32, 16) bytes with two neighbours each, and `exponents` (..., K / 32).
StoredLayers::Made mxfp4_blocks(const View& codes, const View& exponents);

}  // namespace cliffless
