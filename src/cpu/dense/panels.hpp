// Packed dense weights. Rows of W are taken a panel's width at a time, the last group padded with
// zeros, and each group is stored column by column: [N / width][K][width]. For bf16 it is
// [N / width][K / 2][width][2], as Layout::Kind::pairs says, and then a byte for each panel with
// its least exponent (subnormals.hpp).
#pragma once

#include <cliffless/view.hpp>

#include "core/kernel.hpp"
#include "cpu/layout.hpp"

namespace cliffless::cpu {

/// The terms that each column of a panel has room for.
inline Index padded_depth(Layout layout, Index k) {
  return layout.kind == Layout::Kind::pairs ? k + k % 2 : k;
}

/// Of the panels alone, and with what follows them. They serve quantized weights too.
Index panels_bytes(Layout layout, DType dtype, Index n, Index k);
Index packed_bytes(Layout layout, DType dtype, Index n, Index k);

/// Both copy bits, and convert nothing.
void pack_panels(Layout layout, const View& w, std::byte* panels, const Context& context,
                 int threads);
void unpack_panels(Layout layout, const std::byte* panels, const MutableView& w,
                   const Context& context, int threads);

}  // namespace cliffless::cpu
