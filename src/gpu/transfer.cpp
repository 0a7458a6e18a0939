#include "gpu/transfer.hpp"

#include <cstring>
#include <numeric>

#include "core/extent.hpp"
#include "platform/buffer.hpp"

namespace cliffless::gpu {
namespace {

/// The innermost first.
std::vector<int> axes_by_stride(const View& view) {
  std::vector<int> axes(view.rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  std::erase_if(axes, [&](int axis) { return view.shape[axis] == 1 || view.strides[axis] == 0; });
  std::ranges::stable_sort(axes, {}, [&](int axis) { return std::abs(view.strides[axis]); });
  return axes;
}

/// A view's strides with its gaps closed.
Dims gapless_strides(const View& view) {
  Dims strides = view.strides;
  Index stride = 1;
  for (const int axis : axes_by_stride(view)) {
    strides[axis] = view.strides[axis] < 0 ? -stride : stride;
    stride *= view.shape[axis];
  }
  return strides;
}

/// The elements of a host view as one run of bytes: its own if it has no gaps.
class Gapless {
 public:
  explicit Gapless(const View& host) : view(host) {
    view.strides = gapless_strides(host);
    extent = byte_extent_of(view);
    if (view.strides == host.strides) return;
    room_ = Buffer(extent.count);
    view.data = room_.data() - extent.first;
  }

  bool is_copy() const { return room_.data() != nullptr; }
  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(const_cast<void*>(view.data)) + extent.first,
            static_cast<std::size_t>(extent.count)};
  }

  View view;
  Extent extent{};

 private:
  Buffer room_;
};

Copy allocate(Stream& stream, const View& host, const void* initial) {
  Copy copy{nullptr, host};
  copy.view.strides = gapless_strides(host);
  const Extent extent = byte_extent_of(copy.view);
  copy.memory = stream.allocate(extent.count, initial);
  copy.view.data = copy.memory.get();
  copy.view.offset = -extent.first;
  copy.view.device = stream.device().id;
  return copy;
}

struct Step {
  Index count;
  Index from;
  Index to;
};

void copy_runs(const std::byte* from, std::byte* to, std::span<const Step> steps, Index run) {
  if (steps.empty()) return void(std::memcpy(to, from, run));
  for (Index i = 0; i < steps.back().count; ++i)
    copy_runs(from + i * steps.back().from, to + i * steps.back().to, steps.first(steps.size() - 1),
              run);
}

}  // namespace

void copy_elements(const View& from, const View& to) {
  const DType dtype = from.dtype;
  std::vector<Step> steps;
  Index run = 1;
  for (const int axis : axes_by_stride(to)) {
    if (steps.empty() && from.strides[axis] == run && to.strides[axis] == run) {
      run *= to.shape[axis];
    } else {
      steps.push_back(
          {to.shape[axis], bytes_of(dtype, from.strides[axis]), bytes_of(dtype, to.strides[axis])});
    }
  }
  copy_runs(static_cast<const std::byte*>(from.data),
            static_cast<std::byte*>(const_cast<void*>(to.data)), steps, bytes_of(dtype, run));
}

Copy upload(Stream& stream, const View& host) {
  const Gapless gapless(host);
  if (gapless.is_copy()) copy_elements(host, gapless.view);
  return allocate(stream, host, gapless.bytes().data());
}

Copy room_for(Stream& stream, const View& host) { return allocate(stream, host, nullptr); }

void download(Stream& stream, const Copy& copy, const View& host) {
  const Gapless gapless(host);
  stream.read(copy.memory.get(), 0, gapless.bytes());
  if (gapless.is_copy()) copy_elements(gapless.view, host);
}

Copy placeholder(const View& host) {
  Copy copy{nullptr, host};
  copy.view.data = nullptr;
  copy.view.offset = 0;
  return copy;
}

}  // namespace cliffless::gpu
