// What matmul and linear share: views become a ProductProblem.
#pragma once

#include "core/product_problem.hpp"

namespace cliffless {

/// The simplified product of views whose shapes agree as np.matmul's operands and result do. For a
/// conjugated C, it is the product of the conjugates of A and B.
ProductProblem describe_product(ProductOp op, const View& a, const View& b, const View& c,
                                Accuracy accuracy, bool packed = false);

}  // namespace cliffless
