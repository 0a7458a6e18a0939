// How operands lie in memory when a micro-kernel reads them.
#pragma once

#include <cstdint>

namespace cliffless::cpu {

/// A matrix with K running down it. All but a strided one are cut into panels of `width` columns,
/// the last padded with zeros, which follow each other.
struct Layout {
  enum class Kind : std::uint8_t {
    /// Where the caller has it.
    strided,
    /// A panel is row-major.
    panels,
    /// Of bf16. A panel is row-major in 32-bit words, each with the terms 2k and 2k + 1 of a
    /// column.
    /// The earlier term is the high half, which is the one that `vdpbf16ps` adds first. An odd K
    /// ends with a zero.
    pairs,
    /// `pairs` with each two rows of words interleaved, so that four terms of a column lie
    /// together.
    /// An odd last row stays as it is.
    quads,
    /// Quantized blocks, interleaved as quant/routines.hpp says.
    blocks,
  };

  Kind kind = Kind::strided;
  int width = 0;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// The storage type of bf16 in the layout `pairs`, for the kernels' templates.
struct Paired {
  std::uint16_t bits;
};

}  // namespace cliffless::cpu
