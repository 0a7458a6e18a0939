// What `linear` and `grouped_linear` share, and what the plug-in calls for products that share x.
#pragma once

#include <cliffless/linear.hpp>
#include <span>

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

/// For an output that is not empty.
void check_overlaps(const View& x, const Projection& projection, const View* ids);

/// Runs up to cpu::kMostProjections on the CPU, in one parallel region. x is rounded once for all.
/// With `ids`, they have as many experts each. No output may overlap another's operands.
void project(const View& x, std::span<const Projection> projections, const View* ids,
             const Options& options);

}  // namespace cliffless
