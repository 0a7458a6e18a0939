#pragma once

#include <cstring>

#include "core/problem_text.hpp"
#include "core/word_reader.hpp"
#include "gpu/device.hpp"
#include "measure/tensor_reference.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace cliffless::test {

/// As `expect_right`, for a conversion or a softmax. `values`, if any, fill the input in turn.
inline std::string expect_right_tensor(const std::string& word, const Call& call = {},
                                       const std::vector<double>& values = {}) {
  SCOPED_TRACE(concat(word, " plan=", call.options.plan, " threads=", call.options.threads));
  const Problem problem = parse_problem(word);
  const OperandViews layout = problem.views();
  const auto make = [&](const View& like) {
    return Guarded(like.dtype, like.shape, like.strides, call.placement, 1);
  };
  const Guarded x = make(layout.inputs[0]);
  const Guarded y = make(layout.in_place ? layout.inputs[0] : layout.output);
  if (!values.empty()) x.fill(values);
  if (!values.empty() && layout.in_place) y.fill(values);
  x.make_read_only();
  const std::string around = y.surroundings();
  MutableView output = y.view();
  output.dtype = layout.output.dtype;
  Options options = tested(call.options);
  options.accuracy = problem.accuracy();
  if (!layout.in_place) {
    for_each_offset(output.shape, output.strides, [&](Index offset) {
      std::memset(static_cast<char*>(output.data) + bytes_of(output.dtype, offset), 0xFF,
                  size_of(output.dtype));
    });
  }
  const Placed from(x, call.placement);
  const Placed to(y, call.placement);
  MutableView result = to.view;
  result.dtype = output.dtype;
  call_operation(problem, {{(layout.in_place ? to : from).view}, result}, nullptr, options);
  to.fetch();
  EXPECT_EQ(find_error(problem, {{x.view()}, output}, {}, 16 * call.most_terms).value_or(""), "");
  EXPECT_TRUE(y.surroundings() == around) << "bytes outside the output changed";
  return y.bytes();
}

/// Expects a plan to give the right result on a stream, for operands that start `offset` bytes past
/// alignment. Returns what ran in its place, if anything did.
inline std::string fallback_of(gpu::Stream& stream, const std::string& word,
                               const std::string& plan_text, Index offset = 0) {
  const Problem problem = parse_problem(word, tested_device());
  const Plan plan = choose_plan(problem, 1, plan_text);
  Workload workload(problem, false, offset);
  const auto run = [&] {
    plan.kernel->run(problem, plan, workload.take_turn(), {.stream = &stream});
    stream.wait();
  };
  EXPECT_EQ(workload.check(run).value_or(""), "") << word << ' ' << plan_text;
  return std::exchange(stream.fallback, {});
}

/// Strides for a shape, with its axes in any order, some reversed and some with gaps.
inline std::string random_strides(Dice& dice, const Dims& shape) {
  Dims strides = shape;
  std::vector<int> left;
  while (std::ssize(left) < shape.size()) left.push_back(static_cast<int>(left.size()));
  for (Index stride = dice.one_in(4) ? 2 : 1; !left.empty();) {
    const auto next = left.begin() + dice.between(0, std::ssize(left) - 1);
    strides[*next] = dice.one_in(5) ? -stride : stride;
    stride = stride * shape[*next] + (dice.one_in(3) ? 3 : 0);
    left.erase(next);
  }
  return joined(strides);
}

inline Dims random_shape(Dice& dice) {
  Dims shape;
  const Index rank = dice.among<Index>({1, 2, 2, 3, 3, 4, 8});
  while (shape.size() < rank)
    shape.push_back(dice.between(1, rank <= 2   ? dice.among<Index>({5, 40, 150})
                                    : rank == 3 ? 20
                                    : rank == 4 ? 9
                                                : 3));
  return shape;
}

}  // namespace cliffless::test
