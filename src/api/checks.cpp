#include "api/checks.hpp"

#include <bit>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/overlap.hpp"
#include "core/text.hpp"

namespace cliffless {

void check_memory(const Named& argument) {
  const auto& [op, name, view] = argument;
  if (view.offset != 0 && view.device.kind == Device::Kind::cpu)
    refuse(op, ": ", name, " has an offset, which is only for a device's memory; move its pointer");
  if (view.strides.size() != view.rank()) {
    refuse(op, ": ", name, " has shape ", view.shape, " but strides ", view.strides);
  }
  // Within this, no product of a size, a stride and an element's bytes overflows.
  constexpr double kMostElements = 0x1p48;
  double count = 1;
  double reach = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const auto extent = static_cast<double>(view.shape[axis]);
    if (extent < 0) refuse(op, ": ", name, " has a negative size in its shape ", view.shape);
    count *= extent;
    reach += (extent - 1) * std::abs(static_cast<double>(view.strides[axis]));
  }
  if (count == 0) return;
  if (count > kMostElements || reach > kMostElements) {
    refuse(op, ": ", name, " with shape ", view.shape, " and strides ", view.strides,
           " spans more than 2^48 elements");
  }
  if (view.data == nullptr)
    refuse(op, ": ", name, " has shape ", view.shape, " but a null pointer");
}

namespace {

/// The memory of a checked view, in a type whose elements have addresses.
View addressable(const View& view) {
  if (!is_quantized(view.dtype)) return view;
  View bytes = view;
  bytes.dtype = DType::u8;
  for (int axis = 0; axis + 1 < view.rank(); ++axis)
    bytes.strides[axis] = view.shape[axis] > 1 ? bytes_of(view.dtype, view.strides[axis]) : 0;
  bytes.shape.back() = bytes_of(view.dtype, view.shape.back());
  return bytes;
}

[[gnu::noinline]] bool may_overlap_on_device(const Named& first, const Named& second) {
  const std::array regions = {check_region(first), check_region(second)};
  std::array views = {addressable(first.view), addressable(second.view)};
  for (std::size_t i = 0; i < 2; ++i)
    views[i].data = std::bit_cast<const void*>(regions[i].first + views[i].offset);
  return regions[0].allocation == regions[1].allocation && may_overlap(views[0], views[1]);
}

}  // namespace

void check_view(const Named& argument) {
  const auto& [op, name, view] = argument;
  if (!is_real(view.dtype)) {
    refuse(op, ": ", name, " has type ", view.dtype, "; convert it to f32, f64, f16 or bf16");
  }
  check_memory(argument);
}

void check_numbers(const Named& argument) {
  const auto& [op, name, view] = argument;
  if (!is_real(part_of(view.dtype))) {
    refuse(op, ": ", name, " has type ", view.dtype,
           "; convert it to f32, f64, f16, bf16, c64 or c128");
  }
  check_memory(argument);
}

void check_floats(const Named& argument) {
  const auto& [op, name, view] = argument;
  if (!is_float(view.dtype)) {
    refuse(op, ": ", name, " has type ", view.dtype,
           ", not f64, f32, f16, bf16, f8_e4m3fn or f8_e5m2");
  }
  check_memory(argument);
}

void check_weights(const Named& argument) {
  const auto& [op, name, view] = argument;
  if (!is_quantized(view.dtype)) return check_view(argument);
  check_memory(argument);
  const Index block = block_size(view.dtype);
  if (view.rank() == 0 || view.shape.back() % block != 0) {
    refuse(op, ": ", name, " has shape ", view.shape, ", but a row of ", view.dtype,
           " must be a multiple of ", block, " long");
  }
  for (int axis = 0; axis < view.rank() && !is_empty(view.shape); ++axis) {
    if (axis + 1 == view.rank() ? view.strides[axis] != 1
                                : view.shape[axis] > 1 && view.strides[axis] % block != 0) {
      refuse(op, ": ", name, " has strides ", view.strides, ", but rows of ", view.dtype,
             " are contiguous, and whole blocks apart");
    }
  }
}

void check_distinct(const Named& output) {
  if (may_overlap_itself(addressable(output.view))) {
    refuse(output.op, ": elements of ", output.name, " share memory (shape ", output.view.shape,
           ", strides ", output.view.strides, "); write to an array of its own");
  }
}

void check_apart(const Named& output, const Named& input) {
  const Device::Kind kind = output.view.device.kind;
  if (is_empty(input.view.shape) || input.view.device.kind != kind) return;
  if (kind == Device::Kind::cpu ? may_overlap(addressable(output.view), addressable(input.view))
                                : may_overlap_on_device(output, input)) {
    refuse<OverlapError>(output.op, ": ", output.name, ' ', output.view.shape, " overlaps ",
                         input.name, ' ', input.view.shape,
                         " in memory; write to a separate array, or copy ", input.name);
  }
}

void check_on_host(const Named& argument) {
  if (argument.view.device.kind != Device::Kind::cpu)
    refuse(argument.op, ": ", argument.name, " must be in host memory, not on a device");
}

gpu::Region check_region(const Named& argument) {
  const auto& [op, name, view] = argument;
  const std::optional<gpu::Region> region = gpu::backend(view.device.kind).region_of(view.data);
  if (!region) refuse(op, ": ", name, " is not a buffer of ", name_of(view.device.kind));
  const Index size = size_of(part_of(view.dtype));
  const Index alignment = is_quantized(view.dtype) ? lesser(size & -size, 4) : size;
  if (!region->bytes) {
    if ((region->first + view.offset) % alignment != 0) {
      refuse(op, ": ", name, " is misaligned: ", view.dtype,
             " on a device needs an address that is a multiple of ", alignment);
    }
    return *region;
  }
  if (view.offset % alignment != 0) {
    refuse(op, ": ", name, " has an offset of ", view.offset, " bytes, but ", view.dtype,
           " on a device needs a multiple of ", alignment);
  }
  const Extent extent = byte_extent_of(view);
  if (view.offset < -extent.first || view.offset > *region->bytes - extent.first - extent.count) {
    refuse(op, ": ", name, " with shape ", view.shape, ", strides ", view.strides, " and offset ",
           view.offset, " does not fit in its buffer of ", *region->bytes, " bytes");
  }
  return *region;
}

int allowed_threads(const char* op, const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    refuse(op, ": threads is ", options.threads, "; use 1 to ", kMaxThreads,
           ", or 0 for the default");
  }
  if (options.threads > 0) return options.threads;
  if (options.executor != nullptr) return std::clamp(options.executor->threads(), 1, kMaxThreads);
  return default_threads();
}

}  // namespace cliffless
