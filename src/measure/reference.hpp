// Checks a product element by element against plain f64 sums.
#pragma once

#include <cliffless/options.hpp>
#include <cliffless/view.hpp>
#include <complex>
#include <limits>
#include <optional>
#include <string>

#include "core/arithmetic.hpp"

namespace cliffless {

/// What a relaxed plan does that widens its bound.
struct Shortcuts {
  /// As Kernel::levels gives them.
  std::optional<int> levels{};
  /// It may round its operands to bf16.
  bool rounds_to_bf16 = false;

  /// What that may change an element of this type by, relatively.
  double rounding_of(DType dtype) const {
    return rounds_to_bf16 && dtype != DType::bf16 ? 0x1p-8 : 0;
  }
};

/// The claim that c = alpha·a·b + beta·addend. All have one rank, two or more, and one batch
/// shape; a stride of 0 broadcasts.
struct ProductClaim {
  View a;
  View b;
  View c;
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  /// What C held, or a bias. Not read if beta is 0.
  View addend{};
  /// When relaxed, a quantized `b` allows `a` to have been rounded to 8 bits.
  Accuracy accuracy = Accuracy::strict;
  Shortcuts shortcuts{};
};

/// Describes an element that is outside the error bound of docs/accuracy.md, if it finds one.
/// It recomputes all elements if that takes at most `most_terms` terms. Otherwise it recomputes
/// the corners and an even sample, and checks only that the others are not NaN. An overflow that
/// the operands can cause is no error.
std::optional<std::string> find_error(const ProductClaim& claim,
                                      Index most_terms = std::numeric_limits<Index>::max());

}  // namespace cliffless
