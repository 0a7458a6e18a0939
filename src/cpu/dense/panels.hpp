// The layout of packed dense weights. Rows of W are taken a panel's width at a time, the last
// group padded with zeros, and each group is stored column by column: [N / width][K][width].
#pragma once

#include <cliffless/view.hpp>

#include "core/kernel.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

Index packed_bytes(const Target& target, DType dtype, Index n, Index k);

/// Both copy bits, and convert nothing.
void pack_panels(const Target& target, const View& w, std::byte* panels, const Context& context,
                 int threads);
void unpack_panels(const Target& target, const std::byte* panels, const MutableView& w,
                   const Context& context, int threads);

}  // namespace cliffless::cpu
