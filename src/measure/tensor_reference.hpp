// Checks conversion and softmax against plain arithmetic in long double or f64.
#pragma once

#include <optional>
#include <string>

#include "core/tensor_problem.hpp"

namespace cliffless {

/// The number of a floating-point type that `value` rounds to.
double rounded_to(DType dtype, double value, bool saturate);

/// The relative error that docs/accuracy.md allows a softmax before its rounding to the output.
double softmax_bound(const SoftmaxProblem& problem);

/// Describes an element of y that is not what the problem makes of x, if it finds one. The views
/// have one shape, and a softmax is along their last axis. It checks an even sample of the rows if
/// they hold more than `most_elements`, and of the others only that they are not NaN.
std::optional<std::string> find_error(const ConvertProblem& problem, const View& x, const View& y,
                                      Index most_elements);
std::optional<std::string> find_error(const SoftmaxProblem& problem, const View& x, const View& y,
                                      Index most_elements);

}  // namespace cliffless
