#include "cpu/dense/panels.hpp"

#include "core/scalar.hpp"
#include "platform/parallel.hpp"

namespace cliffless::cpu {
namespace {

/// Calls visit(element, first row) for each panel, where `element` has the type of W's bits.
template <class Visit>
void for_each_panel(Index width, const View& w, const Context& context, int threads, Visit visit) {
  constexpr Index kTaskElements = 1 << 16;
  const Index n = w.shape[0];
  if (n == 0 || w.shape[1] == 0) return;
  const Index rows_a_task = ceil_div(kTaskElements, width * w.shape[1]) * width;
  parallel_for(context, ceil_div(n, rows_a_task), threads, [&](Index task) {
    for (Index row = task * rows_a_task; row < lesser(n, (task + 1) * rows_a_task); row += width)
      size_of(w.dtype) == 2 ? visit(std::uint16_t{}, row) : visit(std::uint32_t{}, row);
  });
}

/// Calls visit(offset in W, offset in the panels, whether W has it) for every place in the panel
/// that begins at row `panel`, in an order that uses whole cache lines on both sides.
template <class Visit>
void for_each_place(Layout layout, const View& w, Index panel, Visit visit) {
  constexpr Index kDepth = 32;
  const Index width = layout.width;
  const Index terms = w.shape[1];
  const Index depth = padded_depth(layout, terms);
  const Index row_stride = w.strides[0];
  const Index col_stride = w.strides[1];
  for (Index first = 0; first < depth; first += kDepth) {
    const Index last = lesser(depth, first + kDepth);
    for (Index lane = 0; lane < width; ++lane) {
      const Index row = panel + lane;
      const bool exists = row < w.shape[0];
      for (Index k = first; k < last && layout.kind == Layout::Kind::panels; ++k)
        visit(row * row_stride + k * col_stride, panel * depth + k * width + lane, exists);
      for (Index k = first; k < last && layout.kind == Layout::Kind::pairs; k += 2) {
        const Index word = panel * depth + k * width + 2 * lane;
        visit(row * row_stride + k * col_stride, word + 1, exists);
        visit(row * row_stride + (k + 1) * col_stride, word, exists && k + 1 < terms);
      }
    }
  }
}

/// Among the bf16 that are not zero; taking one away makes a zero the greatest of all.
std::byte least_exponent(const std::uint16_t* elements, Index count) {
  std::uint16_t below = 0xFFFE;
  for (Index i = 0; i < count; ++i)
    below = std::min(below, static_cast<std::uint16_t>(2 * elements[i] - 1));
  return static_cast<std::byte>((below + 1) >> 8);
}

}  // namespace

Index panels_bytes(Layout layout, DType dtype, Index n, Index k) {
  return bytes_of(dtype, round_up(n, layout.width) * padded_depth(layout, k));
}

Index packed_bytes(Layout layout, DType dtype, Index n, Index k) {
  const bool has_exponents = layout.kind == Layout::Kind::pairs && k > 0;
  return panels_bytes(layout, dtype, n, k) + (has_exponents ? ceil_div(n, layout.width) : 0);
}

void pack_panels(Layout layout, const View& w, std::byte* panels, const Context& context,
                 int threads) {
  std::byte* exponents = panels + panels_bytes(layout, w.dtype, w.shape[0], w.shape[1]);
  const Index depth = padded_depth(layout, w.shape[1]);
  for_each_panel(layout.width, w, context, threads, [&]<class Bits>(Bits, Index panel) {
    for_each_place(layout, w, panel,
                   [from = static_cast<const Bits*>(w.data), to = reinterpret_cast<Bits*>(panels)](
                       Index in_w, Index packed, bool exists) {
                     to[packed] = exists ? read_as<Bits>(from + in_w) : Bits{0};
                   });
    if (layout.kind != Layout::Kind::pairs) return;
    exponents[panel / layout.width] = least_exponent(
        reinterpret_cast<const std::uint16_t*>(panels) + panel * depth, layout.width * depth);
  });
}

void unpack_panels(Layout layout, const std::byte* panels, const MutableView& w,
                   const Context& context, int threads) {
  const View shape = w;
  for_each_panel(layout.width, shape, context, threads, [&]<class Bits>(Bits, Index panel) {
    for_each_place(layout, shape, panel,
                   [from = reinterpret_cast<const Bits*>(panels), to = static_cast<Bits*>(w.data)](
                       Index in_w, Index packed, bool exists) {
                     if (exists) write_as(to + in_w, read_as<Bits>(from + packed));
                   });
  });
}

}  // namespace cliffless::cpu
