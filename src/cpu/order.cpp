#include "cpu/order.hpp"

#include "cpu/costs.hpp"
#include "cpu/dense/stack.hpp"
#include "cpu/dense/tiny.hpp"

namespace cliffless::cpu {
namespace {

Order order_of_product(const ProductProblem& p, bool has_bf16_dot) {
  if (p.packed || p.any_batch || is_quantized(p.b.dtype) || is_tiny(p)) return {"lanes"};
  // The wide operand is the one that does not have the shorter of M and N.
  const DType sums = p.accumulator_type();
  const bool complex = is_complex(sums);
  const bool few_rows = p.m <= p.n;
  const Index thin = (few_rows ? p.m : p.n) * (complex ? 2 : 1);
  const Index length = few_rows ? p.n : p.m;
  const Operand& wide = few_rows ? p.b : p.a;
  const bool along_k = (few_rows ? wide.row_stride : wide.col_stride) == 1;
  const bool across_k = (few_rows ? wide.col_stride : wide.row_stride) == 1;
  const bool widened = wide.dtype != sums;
  if (widened && sums != DType::f32) return {"lanes"};
  // That instruction halves the arithmetic, but only in lanes.
  const bool both_bf16 = p.a.dtype == DType::bf16 && p.b.dtype == DType::bf16;
  if (has_bf16_dot && both_bf16 && thin > 8 && length >= 128) return {"lanes"};

  // Each dot product ends in a sum over its lanes, which enough terms must repay.
  const Index terms = p.k * (complex ? 2 : 1);
  const Index most_dotted = complex ? 12 : length <= 256 ? 22 : 14;
  if (along_k && thin <= most_dotted && terms >= 20 * thin + 8)
    return {"dots", complex && few_rows};
  const bool both_along_k = p.a.col_stride == 1 && p.b.row_stride == 1;
  if (!complex && both_along_k && thin * length <= 32 && terms >= 16) return {"dots"};
  if (!complex && length <= (widened ? 8 : 4) && terms >= 64) return {"dots"};

  // Strands read in long runs what lanes would read down its columns, or else copy.
  const double bytes = to_double(length) * to_double(p.k * size_of(wide.dtype));
  const Index most_stranded = complex ? 10 : !widened && bytes >= 16 * kMebibyte ? 20 : 16;
  const bool far = length >= 128 && bytes >= (thin <= 4 ? 0.5 : 1) * kMebibyte;
  if (across_k && far && thin <= most_stranded) return {"strands"};
  if (across_k && widened && thin <= 8 && p.k >= 32 && length >= 16) return {"strands"};
  return {"lanes"};
}

}  // namespace

bool suits_matrix_unit(const Problem& problem) {
  if (!problem.is<ProductProblem>()) return false;
  const auto& given = problem.as<ProductProblem>();
  if (given.a.dtype != DType::bf16 || given.b.dtype != DType::bf16) return false;
  if (given.packed) return true;
  const Stack stack(given);
  const ProductProblem& p = stack.flat();
  return (p.b.row_stride == 1 || p.b.col_stride == 1) && p.k >= 16 &&
         (p.any_batch || (lesser(p.m, p.n) >= 5 && p.m * p.n >= 256));
}

Order strict_order(const ProductProblem& problem, bool has_bf16_dot) {
  return order_of_product(Stack(problem).flat(), has_bf16_dot);
}

Order strict_order(const Problem& problem, bool has_bf16_dot) {
  struct Rule {
    bool has_bf16_dot;

    Order operator()(const ProductProblem& p) const { return strict_order(p, has_bf16_dot); }
    Order operator()(const ConvertProblem& /*problem*/) const { return {"exact"}; }
    Order operator()(const SoftmaxProblem& p) const {
      const bool rows_adjacent = p.m > 1 && p.x.row_stride == 1 && p.x.col_stride != 1;
      return {(rows_adjacent || p.n < 48) && p.m >= 8 ? "across" : "along"};
    }
    Order operator()(const AttentionProblem& p) const {
      // `prefill` has to widen other keys into a copy.
      return {p.rows() <= (p.k.dtype == DType::f32 ? 12 : 20) ? "decode" : "prefill"};
    }
  };
  return problem.visit(Rule{has_bf16_dot});
}

}  // namespace cliffless::cpu
