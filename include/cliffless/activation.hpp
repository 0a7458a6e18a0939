#pragma once

#include <cstdint>

namespace cliffless {

/// With Φ the normal distribution function and σ the logistic one: `gelu` is z·Φ(z), `gelu_tanh` is
/// its usual approximation with tanh, and `silu` is z·σ(z).
enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, silu };

}  // namespace cliffless
