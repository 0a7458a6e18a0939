#include "api/product.hpp"

namespace cliffless {
namespace {

/// The last axes of `view` are its rows and columns, as far as it has them; the others are the
/// last of the batch's.
void describe_operand(Operand& operand, const View& view, bool has_rows, bool has_cols,
                      int batch_rank, bool conjugate) {
  int axis = view.rank();
  operand.dtype = view.dtype;
  operand.conjugate = conjugate && is_complex(view.dtype);
  if (has_cols) operand.col_stride = view.strides[--axis];
  if (has_rows) operand.row_stride = view.strides[--axis];
  while (axis-- > 0) {
    operand.batch_strides[--batch_rank] = view.shape[axis] == 1 ? 0 : view.strides[axis];
  }
}

}  // namespace

ProductProblem describe_product(ProductOp op, const View& a, const View& b, const View& c,
                                Accuracy accuracy, bool packed) {
  const bool has_rows = a.rank() > 1;
  const bool has_cols = b.rank() > 1;
  ProductProblem problem;
  problem.op = op;
  problem.accuracy = accuracy;
  problem.packed = packed;
  problem.device = c.device;
  problem.m = has_rows ? a.shape[a.rank() - 2] : 1;
  problem.n = has_cols ? b.shape.back() : 1;
  problem.k = a.shape.back();
  const int batch_rank = c.rank() - (has_rows ? 1 : 0) - (has_cols ? 1 : 0);
  for (int axis = 0; axis < batch_rank; ++axis) problem.batch.push_back(c.shape[axis]);
  describe_operand(problem.a, a, has_rows, true, batch_rank, a.conjugate != c.conjugate);
  describe_operand(problem.b, b, true, has_cols, batch_rank, b.conjugate != c.conjugate);
  describe_operand(problem.c, c, has_rows, has_cols, batch_rank, false);
  simplify(problem);
  return problem;
}

}  // namespace cliffless
