#include "api/checks.hpp"

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/overlap.hpp"
#include "core/text.hpp"
#include "platform/settings.hpp"

namespace cliffless {

bool is_empty(const Dims& shape) {
  return std::ranges::any_of(shape, [](Index extent) { return extent == 0; });
}

void check_view(const Named& argument) {
  const auto& [op, name, view] = argument;
  if (!is_real(view.dtype)) {
    refuse(op, ": ", name, " has type ", view.dtype, "; convert it to f32, f64, f16 or bf16");
  }
  if (view.device.kind != Device::Kind::cpu) {
    refuse(op, ": ", name, " is not in CPU memory, and this build has kernels for no other device");
  }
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

void check_distinct(const Named& output) {
  if (may_overlap_itself(output.view)) {
    refuse(output.op, ": elements of ", output.name, " share memory (shape ", output.view.shape,
           ", strides ", output.view.strides, "); write to an array of its own");
  }
}

void check_apart(const Named& output, const Named& input) {
  if (!is_empty(input.view.shape) && may_overlap(output.view, input.view)) {
    refuse(output.op, ": ", output.name, ' ', output.view.shape, " overlaps ", input.name, ' ',
           input.view.shape, " in memory; write to a separate array, or copy ", input.name);
  }
}

int allowed_threads(const char* op, const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    refuse(op, ": threads is ", options.threads, "; use 1 to ", kMaxThreads,
           ", or 0 for the default");
  }
  if (options.threads > 0) return options.threads;
  if (options.executor != nullptr) return std::clamp(options.executor->threads(), 1, kMaxThreads);
  return settings().threads;
}

}  // namespace cliffless
