// Checks attention element by element against plain f64 arithmetic.
#pragma once

#include <cliffless/attention.hpp>
#include <string>

#include "measure/reference.hpp"

namespace cliffless {

/// The claim that `attention` gives y. All the views, and any mask, have one rank of three or more,
/// and one batch shape; a stride of 0 broadcasts.
struct AttentionClaim {
  View q;
  View k;
  View v;
  View y;
  AttentionSettings settings;
  Accuracy accuracy = Accuracy::strict;
  Shortcuts shortcuts{};
};

/// Describes an element that is outside the bound of docs/accuracy.md, if it finds one. It checks
/// an even sample of the queries if all would take more than `most_terms` terms, and any that gave
/// a NaN.
std::optional<std::string> find_error(const AttentionClaim& claim, Index most_terms);

}  // namespace cliffless
