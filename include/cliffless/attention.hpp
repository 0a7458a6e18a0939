#pragma once

#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>
#include <optional>

namespace cliffless {

/// Which keys a query sees, and how they are scored. Query i of L stands at position S - L + i
/// among the S keys, as it does with a cache.
struct AttentionSettings {
  /// It broadcasts to (..., H, L, S). A `boolean` mask is true where a key is seen. One of f32,
  /// f64, f16 or bf16 is added to the scores; -inf and the type's lowest number hide a key.
  std::optional<View> mask = {};
  /// A query sees only the keys up to its own position.
  bool causal = false;
  /// What multiplies q·k. The default is 1 / √D.
  std::optional<double> scale = {};
  /// As `causal`, and a query sees only the last this many of those keys.
  std::optional<std::int64_t> window = {};
  /// A score s becomes softcap · tanh(s / softcap), before the mask is added.
  std::optional<double> softcap = {};
  /// (H): each head's score for one more key, which every query sees and whose value is zero.
  std::optional<View> sinks = {};
  /// (H): each head's factor for a mask that is added, as ALiBi needs.
  std::optional<View> slopes = {};
};

/// y = softmax(scale · q·kᵀ + mask) · v, on the CPU. q is (..., H, L, D), k is (..., G, S, D), v is
/// (..., G, S, Dv) and y is (..., H, L, Dv). Head h uses group h / (H / G), and batch axes
/// broadcast. With two axes, an operand has one head.
///
/// The types are f32, f16 or bf16 in any mix, at any strides; k and v may also be q8_0 or q4_0. D
/// and Dv are at most kMaxHeadSize. A query that sees no key gives zeros. What a key and its value
/// hold, even NaN, does not matter to the queries that do not see it.
CLIFFLESS_API void attention(const View& q, const View& k, const View& v, const MutableView& y,
                             const AttentionSettings& settings = {}, const Options& options = {});

inline constexpr std::int64_t kMaxHeadSize = 4096;

/// The shape of y. Throws std::invalid_argument if these do not fit.
CLIFFLESS_API Dims attention_shape(const Dims& q, const Dims& k, const Dims& v);

}  // namespace cliffless
