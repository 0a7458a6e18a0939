// `grouped_linear`, and `linear` with an activation or a gate. The products are the usual kernels',
// and leave their sums in a workspace. One more pass makes the result of those.
#pragma once

#include <cliffless/activation.hpp>

#include "core/product_problem.hpp"
#include "gpu/device.hpp"

namespace cliffless::gpu {

/// Checked operands on the device, with an output that is not empty.
struct Layer {
  struct Weights {
    View view;
    bool packed;
  };

  View x;
  Weights w;
  View y;
  std::optional<Weights> gate;
  std::optional<View> bias;
  std::optional<View> ids;
  Activation activation;
  Accuracy accuracy;
};

/// Plans and runs a product.
using Multiply = FunctionRef<void(const ProductProblem&, const ProductArguments&)>;

void run_layer(Stream& stream, const Layer& layer, Multiply multiply);

}  // namespace cliffless::gpu
