#pragma once

#include <optional>

#include "core/front_ends.hpp"
#include "io/contents.hpp"

namespace cliffless {

/// What a file says of its place among a model's shards.
struct GgufSplit {
  /// From 0.
  std::optional<std::int64_t> number;
  std::optional<std::int64_t> count;
  /// In all the shards.
  std::optional<std::int64_t> tensors;
};

/// Adds the tensors of the last of `contents.files`, a GGUF file of version 2 or 3, and its
/// metadata that is not an array.
GgufSplit read_gguf(Model::Contents& contents);

/// For one of GGUF's ids of types, which are ggml's.
CLIFFLESS_FOR_FRONT_ENDS std::optional<DType> gguf_dtype(std::uint32_t id);

/// ggml's 8-bit floats are single numbers. Rows of them that make whole blocks can be multiplied.
constexpr DType as_weights(DType dtype, std::int64_t row) {
  return dtype == DType::f8_e4m3fn && row % block_size(DType::f8_e4m3) == 0 ? DType::f8_e4m3
                                                                            : dtype;
}

}  // namespace cliffless
