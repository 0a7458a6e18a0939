// Conversion and softmax take one tensor to another of its shape. As a Problem, x is A and y is C,
// both a batch of M x N, and K is 1. A softmax runs along N. For a conversion, N is the output's
// innermost axis, and M the input's if that is another.
#pragma once

#include <string>
#include <string_view>

#include "core/problem.hpp"

namespace cliffless {

struct TensorProblem {
  Problem problem;
  /// Where it starts, in elements from the views' `data`: every axis of its output ascends.
  Index x_offset = 0;
  Index y_offset = 0;
};

/// The simplified problem for non-empty views. A conversion ignores `axis`.
TensorProblem describe_tensors(Op op, const View& x, const View& y, int axis);

/// Whether y could lie where x does.
bool fits_in_place(const TensorProblem& tensors);

/// As problem_text.hpp has them, for these operations.
std::string tensor_word(const Problem& problem);
Problem parse_tensor_word(Op op, std::string_view word);

}  // namespace cliffless
