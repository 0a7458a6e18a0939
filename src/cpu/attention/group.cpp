#include "cpu/attention/group.hpp"

namespace cliffless::cpu {

Group::Group(const AttentionProblem& p, const AttentionArguments& arguments, Index index) {
  const int rank = p.batch.size();
  const Index heads = p.heads_a_group();
  const Index group = index % p.groups;
  first_head = group * heads;
  Dims at = p.batch;
  index /= p.groups;
  for (int axis = rank - 1; axis >= 0; index /= p.batch[axis--]) at[axis] = index % p.batch[axis];

  const auto matrix = [&](const Operand& x, const void* data, Index head) {
    Index offset = head * x.batch_strides[rank];
    for (int axis = 0; axis < rank; ++axis) offset += at[axis] * x.batch_strides[axis];
    return matrix_of(x, static_cast<const std::byte*>(data) + bytes_of(x.dtype, offset));
  };
  const auto head_rows = [&](const Operand& x, const void* data) {
    return HeadRows{matrix(x, data, first_head), x.batch_strides[rank], heads};
  };
  q = head_rows(p.q, arguments.q);
  k = matrix(p.k, arguments.k, group);
  v = matrix(p.v, arguments.v, group);
  y = head_rows(p.y, arguments.y);
  if (p.mask) mask = head_rows(*p.mask, arguments.mask);
}

}  // namespace cliffless::cpu
