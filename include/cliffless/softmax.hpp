#pragma once

#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>

namespace cliffless {

/// What a row that is all -inf gives.
enum class MaskedRows : std::uint8_t { nan, zero };

/// y = exp(x) / Σ exp(x) along `axis`, which counts from the end if it is negative. x and y have
/// one shape, and are f64, f32, f16 or bf16 in any mix. y is x itself, or shares no memory with it.
/// A row with a NaN or +inf gives NaNs.
CLIFFLESS_API void softmax(const View& x, const MutableView& y, int axis, MaskedRows masked,
                           const Options& options = {});

/// The logarithm of that.
CLIFFLESS_API void log_softmax(const View& x, const MutableView& y, int axis, MaskedRows masked,
                               const Options& options = {});

inline void softmax(const View& x, const MutableView& y, int axis = -1,
                    const Options& options = {}) {
  softmax(x, y, axis, MaskedRows::nan, options);
}

inline void log_softmax(const View& x, const MutableView& y, int axis = -1,
                        const Options& options = {}) {
  log_softmax(x, y, axis, MaskedRows::nan, options);
}

}  // namespace cliffless
