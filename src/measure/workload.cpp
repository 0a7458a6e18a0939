#include "measure/workload.hpp"

#include <cliffless/matmul.hpp>

#include "measure/limits.hpp"
#include "measure/reference.hpp"

namespace cliffless {
namespace {

/// With no data.
View view_of(const Problem& problem, const Operand& operand, Index rows, Index cols) {
  View view(nullptr, operand.dtype, problem.batch);
  for (int axis = 0; axis < view.rank(); ++axis) view.strides[axis] = operand.batch_strides[axis];
  view.shape.push_back(rows);
  view.shape.push_back(cols);
  view.strides.push_back(operand.row_stride);
  view.strides.push_back(operand.col_stride);
  return view;
}

Tensor tensor_for(const Problem& problem, const Operand& operand, Index rows, Index cols,
                  std::uint64_t seed, Index copies) {
  const View view = view_of(problem, operand, rows, cols);
  return {view.dtype, view.shape, view.strides, seed, copies};
}

Operand source_of_b(const Problem& problem) {
  if (!problem.packed) return problem.b;
  return {.dtype = problem.b.dtype, .row_stride = 1, .col_stride = problem.k};
}

Index copies_for(const Problem& problem, bool cold) {
  if (!cold) return 1;
  const Index wanted = ceil_div(beyond_cache_bytes(), least_traffic(problem) + 3 * kCacheLine);
  return lesser(wanted, ceil_div(8 * beyond_cache_bytes(), footprint(problem)));
}

}  // namespace

Index footprint(const Problem& p) {
  const auto bytes = [&](const Operand& operand, Index rows, Index cols) {
    const View view = view_of(p, operand, rows, cols);
    return extent_of(view.shape, view.strides).count * size_of(view.dtype);
  };
  return bytes(p.a, p.m, p.k) + (p.packed ? 2 : 1) * bytes(source_of_b(p), p.k, p.n) + bytes(p.c, p.m, p.n);
}

Workload::Workload(const Problem& problem, bool cold)
    : problem_(problem),
      copies_(copies_for(problem, cold)),
      a_(tensor_for(problem, problem.a, problem.m, problem.k, 1, copies_)),
      b_(tensor_for(problem, source_of_b(problem), problem.k, problem.n, 2, problem.packed ? 1 : copies_)),
      c_(tensor_for(problem, problem.c, problem.m, problem.n, 3, copies_)),
      a_view_(a_.view()),
      b_view_(b_.view()),
      c_view_(c_.view()) {
  if (problem.op != Op::linear) return;
  const Operand b = source_of_b(problem);
  b_view_ = View(b_view_.data, b.dtype, {problem.n, problem.k}, {b.col_stride, b.row_stride});
  for (Index copy = 0; problem.packed && copy < copies_; ++copy) packed_.push_back(pack(b_view_));
}

void Workload::run(const Options& options) {
  a_view_.data = a_.data(next_);
  c_view_.data = c_.data(next_);
  if (problem_.packed) {
    linear(a_view_, packed_[next_], c_view_, {}, options);
  } else {
    b_view_.data = b_.data(next_);
    problem_.op == Op::linear ? linear(a_view_, b_view_, c_view_, {}, options)
                              : matmul(a_view_, b_view_, c_view_, options);
  }
  if (++next_ == copies_) next_ = 0;
}

std::optional<std::string> Workload::check(const Options& options) {
  next_ = 0;
  c_.poison();
  run(options);
  return find_error({a_.view(), b_.view(), c_.view()}, kCheckedTerms);
}

Index Workload::working_set() const {
  return copies_ > 1 ? beyond_cache_bytes() : least_traffic(problem_);
}

}  // namespace cliffless
