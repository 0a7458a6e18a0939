#include "core/product_problem.hpp"

#include "core/text.hpp"

namespace cliffless {
namespace {

void merge_batch_axes(ProductProblem& p) {
  const std::array<Operand*, 3> operands = {&p.a, &p.b, &p.c};
  Dims merged;
  for (int axis = 0; axis < p.batch.size(); ++axis) {
    const Index extent = p.batch[axis];
    if (extent == 1) continue;
    const int last = merged.size() - 1;
    const bool continues = last >= 0 && std::ranges::all_of(operands, [&](const Operand* x) {
                             return x->batch_strides[last] == x->batch_strides[axis] * extent;
                           });
    if (continues) {
      merged.back() *= extent;
    } else {
      merged.push_back(extent);
    }
    for (Operand* x : operands) x->batch_strides[merged.size() - 1] = x->batch_strides[axis];
  }
  p.batch = merged;
}

void fold_batch_into_rows(ProductProblem& p) {
  while (!p.batch.empty()) {
    const int last = p.batch.size() - 1;
    if (p.b.batch_strides[last] != 0) return;
    if (p.m == 1) {
      p.a.row_stride = p.a.batch_strides[last];
      p.c.row_stride = p.c.batch_strides[last];
    } else if (p.a.batch_strides[last] != p.a.row_stride * p.m ||
               p.c.batch_strides[last] != p.c.row_stride * p.m) {
      return;
    }
    p.m *= p.batch.back();
    p.batch.pop_back();
  }
}

}  // namespace

double ProductProblem::flops() const {
  return (is_complex(c.dtype) ? 8 : 2) * static_cast<double>(elements()) * static_cast<double>(k);
}

std::string ProductProblem::tuning_class() const {
  return concat(a.dtype, '/', a.layout(), ':', b.dtype, '/', packed ? 'p' : b.layout(), ':',
                c.dtype, '/', c.layout());
}

ProductProblem ProductProblem::awkward(Index most) const {
  ProductProblem p = *this;
  const bool batched = !batch.empty();
  p.m = odd_size(m, most);
  p.n = odd_size(n, 2 * most);
  p.k = is_quantized(b.dtype) ? round_up(lesser(k, 8 * most), block_size(b.dtype))
                              : odd_size(k, 8 * most);
  p.batch = batched ? Dims{3} : Dims{};
  p.a = a.compact(p.m, p.k, batched);
  p.b = b.compact(p.k, p.n, batched && op != ProductOp::linear);
  p.c = c.compact(p.m, p.n, batched);
  simplify(p);
  return p;
}

OperandViews ProductProblem::views() const {
  const Operand unpacked{.dtype = b.dtype, .row_stride = 1, .col_stride = k};
  OperandViews all({a.view(batch, m, k), (packed ? unpacked : b).view(batch, k, n)},
                   c.view(batch, m, n));
  all.packed = packed;
  return all;
}

void simplify(ProductProblem& p) {
  if (!p.batch.empty()) {
    merge_batch_axes(p);
    fold_batch_into_rows(p);
    for (Operand* x : {&p.a, &p.b, &p.c}) {
      std::fill(x->batch_strides.begin() + p.batch.size(), x->batch_strides.end(), 0);
    }
  }
  if (p.m == 1) p.a.row_stride = p.c.row_stride = 1;
  if (p.n == 1) p.b.col_stride = p.c.col_stride = 1;
  if (p.k == 1) p.a.col_stride = p.b.row_stride = 1;
  if (p.packed) p.b.row_stride = p.b.col_stride = 0;
}

}  // namespace cliffless
