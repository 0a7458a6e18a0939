// What `linear` and `grouped_linear` share, and what the plug-in calls for products that share x.
#pragma once

#include <cliffless/linear.hpp>
#include <span>

#include "api/placement.hpp"
#include "core/front_ends.hpp"

namespace cliffless {

/// The arguments of one `linear`, but for x.
struct Projection {
  Weights w;
  View y;
  std::optional<View> bias{};
  Activation activation = Activation::none;
  std::optional<Weights> gate{};
};

/// Everything but where the operands are, and whether they overlap. `ids` is null for `linear`.
void check_projection(const View& x, const Projection& projection, const View* ids);

Placement place_projection(const View& x, const Projection& projection, const View* ids,
                           const Options& options);

/// Packed weights are for where the call runs.
void check_packed_for(const char* op, const Weights& w, const gpu::Stream* stream);

/// For an output that is not empty.
void check_overlaps(const View& x, const Projection& projection, const View* ids);

/// Runs up to cpu::kMostProjections. On the CPU they share one parallel region, and x is rounded
/// once. With `ids`, they have as many experts each. No output may overlap another's operands.
CLIFFLESS_FOR_FRONT_ENDS void project(const View& x, std::span<const Projection> projections,
                                      const View* ids, const Options& options);

}  // namespace cliffless
