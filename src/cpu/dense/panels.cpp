#include "cpu/dense/panels.hpp"

#include "core/scalar.hpp"
#include "platform/parallel.hpp"

namespace cliffless::cpu {
namespace {

/// Calls visit(element, offset in W, offset in the panels, whether W has it) for every packed
/// place, in an order that uses whole cache lines on both sides.
template <class Void, class Visit>
void for_each_place(const Target& target, const BasicView<Void>& w, const Context& context,
                    int threads, Visit visit) {
  constexpr Index kDepth = 32;
  constexpr Index kTaskElements = 1 << 16;
  const Index width = target.f32_geometry.panel_width;
  const Index n = w.shape[0];
  const Index depth = w.shape[1];
  if (n == 0 || depth == 0) return;
  const Index rows_a_task = ceil_div(kTaskElements, width * depth) * width;
  const auto run = [&](auto element, Index begin) {
    const Index row_stride = w.strides[0];
    const Index col_stride = w.strides[1];
    for (Index panel = begin; panel < lesser(n, begin + rows_a_task); panel += width) {
      for (Index first = 0; first < depth; first += kDepth) {
        const Index last = lesser(depth, first + kDepth);
        for (Index lane = 0; lane < width; ++lane) {
          const Index row = panel + lane;
          for (Index k = first; k < last; ++k) {
            visit(element, row * row_stride + k * col_stride, panel * depth + k * width + lane,
                  row < n);
          }
        }
      }
    }
  };
  parallel_for(context, ceil_div(n, rows_a_task), threads, [&](Index task) {
    if (size_of(w.dtype) == 2) return run(std::uint16_t{}, task * rows_a_task);
    run(std::uint32_t{}, task * rows_a_task);
  });
}

}  // namespace

Index packed_bytes(const Target& target, DType dtype, Index n, Index k) {
  return bytes_of(dtype, round_up(n, target.f32_geometry.packed_width(dtype)) * k);
}

void pack_panels(const Target& target, const View& w, std::byte* panels, const Context& context,
                 int threads) {
  for_each_place(target, w, context, threads,
                 [from = w.data, panels]<class Bits>(Bits, Index in_w, Index packed, bool exists) {
                   write_as(
                       reinterpret_cast<Bits*>(panels) + packed,
                       exists ? read_as<Bits>(static_cast<const Bits*>(from) + in_w) : Bits{0});
                 });
}

void unpack_panels(const Target& target, const std::byte* panels, const MutableView& w,
                   const Context& context, int threads) {
  for_each_place(target, w, context, threads,
                 [to = w.data, panels]<class Bits>(Bits, Index in_w, Index packed, bool exists) {
                   if (!exists) return;
                   write_as(static_cast<Bits*>(to) + in_w,
                            read_as<Bits>(reinterpret_cast<const Bits*>(panels) + packed));
                 });
}

}  // namespace cliffless::cpu
