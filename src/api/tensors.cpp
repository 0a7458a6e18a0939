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

/// `problem` and `arguments` come with the operation's own settings. Only a softmax has an axis.
template <class P>
void run(P problem, typename P::Arguments arguments, std::optional<int> axis, const View& x,
         const MutableView& output, const Options& options) {
  const char* op = problem.name();
  const View y = output;
  const Named named_x{op, "x", x};
  const Named named_y{op, "the output", y};
  for (const Named* each : {&named_x, &named_y}) axis ? check_view(*each) : check_floats(*each);
  if (x.shape != y.shape) refuse(op, ": x has shape ", x.shape, ", but the output has ", y.shape);
  if (const int rank = std::max(x.rank(), 1); axis) {
    if (*axis < -rank || *axis >= rank) {
      refuse(op, ": axis is ", *axis, ", but x has shape ", x.shape, "; use ", -rank, " to ",
             rank - 1);
    }
    axis = (*axis + rank) % rank;
  }
  const int threads = allowed_threads(op, options);
  Placement placement(op, options, {&x, &y});
  if (is_empty(x.shape)) return placement.finish();
  check_distinct(named_y);

  DescribedTensors tensors = describe_tensors(x, y, axis);
  const bool in_place = x.data == y.data && x.offset == y.offset && tensors.fits_in_place;
  if (!in_place) check_apart(named_y, named_x);
  const View& from = placement.input(named_x);
  const View& to = placement.output(named_y, false);
  if (placement.stream() != nullptr) tensors = describe_tensors(from, to, axis);
  static_cast<TensorProblem&>(problem) = tensors.problem;
  problem.accuracy = options.accuracy;
  problem.in_place = in_place && from.data == to.data;
  static_cast<TensorArguments&>(arguments) = arguments_of(from, to);
  arguments.x_offset += tensors.x_offset * size_of(x.dtype);
  arguments.y_offset += tensors.y_offset * size_of(y.dtype);
  if (placement.stream() == nullptr) {
    arguments.x = static_cast<const std::byte*>(x.data) + std::exchange(arguments.x_offset, 0);
    arguments.y = static_cast<std::byte*>(output.data) + std::exchange(arguments.y_offset, 0);
  }
  placement.run(problem, arguments, threads);
}

}  // namespace

void convert(const View& x, const MutableView& y, Overflow overflow, const Options& options) {
  run(ConvertProblem{{}, overflow == Overflow::saturate}, {}, std::nullopt, x, y, options);
}

void softmax(const View& x, const MutableView& y, int axis, MaskedRows masked,
             const Options& options) {
  run(SoftmaxProblem{{}, false}, {{}, masked == MaskedRows::zero}, axis, x, y, options);
}

void log_softmax(const View& x, const MutableView& y, int axis, MaskedRows masked,
                 const Options& options) {
  run(SoftmaxProblem{{}, true}, {{}, masked == MaskedRows::zero}, axis, x, y, options);
}

}  // namespace cliffless
