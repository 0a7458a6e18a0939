// The checks that every operation makes. Each throws std::invalid_argument, naming the operation.
#pragma once

#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

#include "core/extent.hpp"
#include "gpu/device.hpp"

namespace cliffless {

/// An argument, and what to call it.
struct Named {
  const char* op;
  const char* name;
  const View& view;
};

/// A shape and strides that describe memory.
void check_memory(const Named& argument);

/// That, and a real type.
void check_view(const Named& argument);

/// The same, or a complex type.
void check_numbers(const Named& argument);

/// As `check_view`, or a type of 8 bits that `convert` takes.
void check_floats(const Named& argument);

/// As `check_view`, or a quantized view in whole blocks.
void check_weights(const Named& argument);

/// No two elements of a checked, non-empty output are at one address.
void check_distinct(const Named& output);

/// A checked, non-empty output shares no byte with a checked input.
void check_apart(const Named& output, const Named& input);

void check_on_host(const Named& argument);

/// A checked, non-empty view on a device is aligned, and within its buffer.
gpu::Region check_region(const Named& argument);

/// How many threads the options allow.
int allowed_threads(const char* op, const Options& options);

}  // namespace cliffless
