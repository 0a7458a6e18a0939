// Products that share their activations, as one parallel region: the experts of `grouped_linear`, a
// gate beside its weights, or Q, K and V. Each is planned as a `linear` on one thread.
#pragma once

#include <cliffless/activation.hpp>
#include <optional>
#include <span>

#include "core/kernel.hpp"
#include "cpu/matrix.hpp"

namespace cliffless::cpu {

/// One matrix for each expert, as the B of a product.
struct Experts {
  const std::byte* data;
  Operand b;
  bool packed;
  Index bytes_apart;
};

/// y = activation(x·wᵀ + bias), or activation(x·gateᵀ) * (x·wᵀ + bias).
struct Projection {
  Experts w;
  std::optional<Experts> gate;
  /// A row for each expert. Its data may be null.
  Matrix bias;
  Activation activation;
  /// (..., N), and not empty.
  const View* y;
};

inline constexpr int kMostProjections = 4;

struct Layer {
  /// (..., K). The rows of each y are its own, or with `ids` of shape (T, slots), theirs.
  const View& x;
  std::span<const Projection> projections;
  /// Null for one expert that takes every row.
  const View* ids;
  Index experts;
  Accuracy accuracy;
};

using Planner = FunctionRef<Plan(const ProductProblem&)>;

/// Refuses an id that is out of range before it writes anything.
void run_layer(const Layer& layer, Planner planner, const Context& context, int threads);

}  // namespace cliffless::cpu
