// The operations from one tensor to another of its shape.
#include <cliffless/convert.hpp>
#include <cliffless/softmax.hpp>
#include <utility>

#include "api/checks.hpp"
#include "api/placement.hpp"
#include "core/tensor_problem.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

struct Call {
  Op op;
  int axis = 0;
  bool saturate = false;
  bool zero_masked_rows = false;
};

void run(const Call& call, const View& x, const MutableView& output, const Options& options) {
  const char* op = name_of(call.op);
  const View y = output;
  const Named named_x{op, "x", x};
  const Named named_y{op, "the output", y};
  for (const Named* each : {&named_x, &named_y})
    call.op == Op::convert ? check_floats(*each) : check_view(*each);
  if (x.shape != y.shape) refuse(op, ": x has shape ", x.shape, ", but the output has ", y.shape);
  const int rank = std::max(x.rank(), 1);
  if (call.axis < -rank || call.axis >= rank) {
    refuse(op, ": axis is ", call.axis, ", but x has shape ", x.shape, "; use ", -rank, " to ",
           rank - 1);
  }
  const int threads = allowed_threads(op, options);
  Placement placement(op, options, {&x, &y});
  if (is_empty(x.shape)) return placement.finish();
  check_distinct(named_y);

  const int axis = (call.axis + rank) % rank;
  TensorProblem tensors = describe_tensors(call.op, x, y, axis);
  const bool in_place = x.data == y.data && x.offset == y.offset && fits_in_place(tensors);
  if (!in_place) check_apart(named_y, named_x);
  const View& from = placement.input(named_x);
  const View& to = placement.output(named_y, false);
  if (placement.stream() != nullptr) tensors = describe_tensors(call.op, from, to, axis);
  Problem& problem = tensors.problem;
  problem.accuracy = options.accuracy;
  problem.saturate = call.saturate;
  problem.in_place = in_place && from.data == to.data;
  Arguments arguments = arguments_of(from, from, to);
  arguments.zero_masked_rows = call.zero_masked_rows;
  arguments.offsets.a += tensors.x_offset * size_of(x.dtype);
  arguments.offsets.c += tensors.y_offset * size_of(y.dtype);
  if (placement.stream() == nullptr) {
    arguments.a = static_cast<const std::byte*>(x.data) + std::exchange(arguments.offsets.a, 0);
    arguments.c = static_cast<std::byte*>(output.data) + std::exchange(arguments.offsets.c, 0);
  }
  placement.run(problem, arguments, threads);
}

}  // namespace

void convert(const View& x, const MutableView& y, Overflow overflow, const Options& options) {
  run({.op = Op::convert, .saturate = overflow == Overflow::saturate}, x, y, options);
}

void softmax(const View& x, const MutableView& y, int axis, MaskedRows masked,
             const Options& options) {
  run({Op::softmax, axis, false, masked == MaskedRows::zero}, x, y, options);
}

void log_softmax(const View& x, const MutableView& y, int axis, MaskedRows masked,
                 const Options& options) {
  run({Op::log_softmax, axis, false, masked == MaskedRows::zero}, x, y, options);
}

}  // namespace cliffless
