#include "api/projections.hpp"

#include "api/checks.hpp"
#include "api/packed_storage.hpp"
#include "api/placement.hpp"
#include "api/run.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/fused/layer.hpp"
#include "cpu/fused/routing.hpp"
#include "gpu/layer.hpp"
#include "platform/float_mode.hpp"

namespace cliffless {
namespace {

const char* op_of(const View* ids) { return ids != nullptr ? "grouped_linear" : "linear"; }

/// Calls visit(argument) for each input.
template <class Visit>
void for_each_input(const View& x, const Projection& projection, const View* ids, Visit visit) {
  const char* op = op_of(ids);
  visit({op, "x", x});
  visit({op, "w", projection.w.view});
  if (projection.gate) visit({op, "gate", projection.gate->view});
  if (projection.bias) visit({op, "bias", *projection.bias});
  if (ids != nullptr) visit({op, "ids", *ids});
}

cpu::Experts experts_of(const Weights& w) {
  const View& view = w.view;
  const int last = view.rank() - 1;
  const bool several = last == 2 && view.shape[0] > 1;
  return {static_cast<const std::byte*>(view.data),
          {view.dtype, view.strides[last], view.strides[last - 1]},
          w.packed != nullptr,
          !several              ? 0
          : w.packed != nullptr ? w.packed->bytes / view.shape[0]
                                : bytes_of(view.dtype, view.strides[0])};
}

cpu::Projection lowered(const Projection& given) {
  cpu::Projection projection{experts_of(given.w), {}, {}, given.activation, &given.y};
  if (given.gate) projection.gate = experts_of(*given.gate);
  if (const std::optional<View>& bias = given.bias) {
    projection.bias = {static_cast<const std::byte*>(bias->data), bias->dtype,
                       bias->rank() == 2 ? bias->strides[0] : 0, bias->strides.back()};
  }
  return projection;
}

const gpu::Home* home_of(const Weights& w) {
  return w.packed != nullptr && w.packed->home ? &*w.packed->home : nullptr;
}

void project_on_device(Placement& placement, const View& x, const Projection& projection,
                       const View* ids, const Options& options) {
  const char* op = op_of(ids);
  gpu::Stream& stream = *placement.stream();
  const auto weights = [&](const char* name, const Weights& w) {
    check_packed_for(op, w, &stream);
    return gpu::Layer::Weights{placement.input({op, name, w.view}), w.packed != nullptr};
  };
  // The host can check only its own ids without waiting.
  for (Index row = 0; ids != nullptr && ids->device == Device{} && row < count_of(ids->shape);
       ++row)
    cpu::expert_of({x, {}, ids, projection.w.view.shape[0], options.accuracy}, row);
  gpu::Layer layer{placement.input({op, "x", x}),
                   weights("w", projection.w),
                   {},
                   {},
                   {},
                   {},
                   projection.activation,
                   options.accuracy};
  if (projection.gate) layer.gate = weights("gate", *projection.gate);
  if (projection.bias) layer.bias = placement.input({op, "bias", *projection.bias});
  if (ids != nullptr) layer.ids = placement.input({op, "ids", *ids});
  const Named output{op, "the output", projection.y};
  layer.y = placement.output(output, false);
  gpu::run_layer(stream, layer,
                 [&](const ProductProblem& product, const ProductArguments& arguments) {
                   run_problem(product, arguments, options.plan, {nullptr, &stream}, 1);
                 });
}

}  // namespace

Placement place_projection(const View& x, const Projection& projection, const View* ids,
                           const Options& options) {
  const auto& [w, y, bias, activation, gate] = projection;
  const gpu::Home* home = home_of(w) != nullptr || !gate ? home_of(w) : home_of(*gate);
  return {op_of(ids),
          options,
          {&x, &w.view, &y, bias ? &*bias : nullptr, gate ? &gate->view : nullptr, ids},
          home};
}

void check_packed_for(const char* op, const Weights& w, const gpu::Stream* stream) {
  if (w.packed != nullptr && !w.packed->home && stream != nullptr) {
    refuse(op, ": the weights are packed for the CPU, but the call runs on ",
           to_string(stream->device().id), "; pack them for that device");
  }
}

void check_projection(const View& x, const Projection& projection, const View* ids) {
  const char* op = op_of(ids);
  const auto& [weights, y, bias, activation, gate] = projection;
  const View& w = weights.view;
  check_view({op, "x", x});
  check_weights({op, "w", w});
  check_view({op, "the output", y});
  if (ids != nullptr) {
    if (ids->dtype < DType::i8 || ids->dtype > DType::u64)
      refuse(op, ": ids has type ", ids->dtype, "; convert it to integers");
    check_memory({op, "ids", *ids});
  }
  if (const Dims shape = ids != nullptr ? grouped_linear_shape(x.shape, w.shape, ids->shape)
                                        : linear_shape(x.shape, w.shape);
      y.shape != shape) {
    refuse(op, ": x ", x.shape, " and w ", w.shape, " give ", shape, ", but the output has shape ",
           y.shape);
  }
  if (activation > Activation::silu)
    refuse(op, ": there is no activation ", static_cast<int>(activation));
  if (gate) {
    check_weights({op, "gate", gate->view});
    if (gate->view.shape != w.shape)
      refuse(op, ": the gate has shape ", gate->view.shape, ", and not that of w, ", w.shape);
  }
  const auto is_encoded = [](const Weights& each) {
    return each.packed != nullptr || is_quantized(each.view.dtype);
  };
  const bool wide = x.dtype == DType::f64 || w.dtype == DType::f64 || y.dtype == DType::f64 ||
                    (gate && gate->view.dtype == DType::f64);
  if (wide && (is_encoded(weights) || (gate && is_encoded(*gate))))
    refuse(
        op,
        ": with packed or quantized weights, x and the output must be f32, f16 or bf16, not f64");
  if (bias) {
    check_view({op, "bias", *bias});
    Dims shape = w.shape;
    shape.pop_back();
    if (bias->shape != shape)
      refuse(op, ": w ", w.shape, " needs a bias of shape ", shape, ", not ", bias->shape);
    if (bias->dtype == DType::f64 && !wide)
      refuse(op, ": bias is f64, but the sums are f32; convert it to f32");
  }
}

void check_overlaps(const View& x, const Projection& projection, const View* ids) {
  const Named output{op_of(ids), "the output", projection.y};
  check_distinct(output);
  for_each_input(x, projection, ids, [&](const Named& input) { check_apart(output, input); });
}

void project(const View& x, std::span<const Projection> projections, const View* ids,
             const Options& options) {
  const char* op = op_of(ids);
  const int threads = allowed_threads(op, options);
  std::array<cpu::Projection, cpu::kMostProjections> own;
  std::size_t count = 0;
  for (const Projection& projection : projections) {
    check_projection(x, projection, ids);
    Placement placement = place_projection(x, projection, ids, options);
    if (!is_empty(projection.y.shape)) {
      check_overlaps(x, projection, ids);
      placement.stream() != nullptr ? project_on_device(placement, x, projection, ids, options)
                                    : void(own.at(count++) = lowered(projection));
    }
    placement.finish();
  }
  if (count == 0) return;
  const StandardFloatMode mode;
  VerboseLine line;
  line.add(own[0].gate ? "gated " : "", op, " of");
  cpu::run_layer(
      {x, std::span(own).first(count), ids, ids != nullptr ? projections[0].w.view.shape[0] : 1,
       options.accuracy},
      [&](const ProductProblem& product) {
        const Plan plan = plan_for(product, 1, options.plan);
        if (line) line.add(' ', to_string(Problem(product)), ' ', to_string(plan));
        return plan;
      },
      {options.executor}, threads);
  line.print();
}

}  // namespace cliffless
