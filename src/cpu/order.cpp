#include "cpu/order.hpp"

#include "cpu/dense/stack.hpp"
#include "cpu/dense/tiny.hpp"

namespace cliffless::cpu {
namespace {

Order order_of_product(const Problem& p) {
  if (p.packed || is_quantized(p.b.dtype) || is_tiny(p)) return {"lanes"};
  // The wide operand is the one that does not have the shorter of M and N.
  const DType sums = p.accumulator_type();
  const bool complex = is_complex(sums);
  const bool few_rows = p.m <= p.n;
  const Index thin = (few_rows ? p.m : p.n) * (complex ? 2 : 1);
  const Index length = few_rows ? p.n : p.m;
  const Operand& wide = few_rows ? p.b : p.a;
  const bool along_k = (few_rows ? wide.row_stride : wide.col_stride) == 1;
  const bool across_k = (few_rows ? wide.col_stride : wide.row_stride) == 1;
  const bool loadable = sums == DType::f32 || wide.dtype == sums;
  if (!loadable) return {"lanes"};
  if (along_k && thin <= 12 && p.k >= 8 * thin + 8) return {"dots", complex && few_rows};
  if (!complex && length <= 4 && p.k >= 64) return {"dots"};
  if (across_k && thin <= 12 && length >= 128 && length * p.k * size_of(wide.dtype) >= 1 << 20)
    return {"strands"};
  return {"lanes"};
}

Order order_of_softmax(const Problem& p) {
  const bool rows_adjacent = p.m > 1 && p.a.row_stride == 1 && p.a.col_stride != 1;
  return {(rows_adjacent || p.n < 32) && p.m >= 8 ? "across" : "along"};
}

}  // namespace

Order strict_order(const Problem& problem) {
  if (is_product(problem.op)) return order_of_product(Stack(problem).flat());
  return problem.op == Op::convert ? Order{"exact"} : order_of_softmax(problem);
}

}  // namespace cliffless::cpu
