// What matmul and linear share: views become a Problem, which is planned and run.
#pragma once

#include "core/problem.hpp"

namespace cliffless {

/// The simplified product of views whose shapes agree as np.matmul's operands and result do.
Problem describe_product(Op op, const View& a, const View& b, const View& c, Accuracy accuracy,
                         bool packed = false);

/// Plans and runs a problem with a non-empty output.
void run_product(const Problem& problem, const Arguments& arguments, const Options& options,
                 int threads);

}  // namespace cliffless
