#include <cliffless/attention.hpp>

#include "call.hpp"

namespace cliffless::python {
namespace {

constexpr const char* kOp = "attention";

nb::object attention(nb::handle q, nb::handle k, nb::handle v, nb::handle mask, bool causal,
                     std::optional<double> scale, std::optional<std::int64_t> window,
                     std::optional<double> softcap, nb::handle sinks, nb::handle out,
                     nb::handle out_dtype, std::string_view accuracy, Threads threads,
                     PlanText plan, nb::handle device) {
  Call call(kOp, accuracy, threads, plan, device);
  const Array queries = call.uses(as_input(kOp, "q", q));
  const Array keys = call.uses(as_weights(kOp, k, "k"));
  const Array values = call.uses(as_weights(kOp, v, "v"));
  const Array seen =
      mask.is_none() ? Array{} : call.uses(as_input(kOp, "the mask", mask, Types::masks));
  const Array logits = sinks.is_none() ? Array{} : call.uses(as_input(kOp, "sinks", sinks));
  AttentionSettings settings{
      .causal = causal, .scale = scale, .window = window, .softcap = softcap};
  if (!mask.is_none()) settings.mask = seen.view;
  if (!sinks.is_none()) settings.sinks = logits.view;
  const Array result =
      call.output(out, out_dtype, queries.view.dtype,
                  attention_shape(queries.view.shape, keys.view.shape, values.view.shape));
  call.run(result, [&](const Options& options) {
    cliffless::attention(queries.view, keys.view, values.view, result.view, settings, options);
  });
  return result.object;
}

}  // namespace

void bind_attention(nb::module_& module) {
  using namespace nb::literals;
  module.def(kOp, attention, "q"_a.none(), "k"_a.none(), "v"_a.none(), "mask"_a.none(), "causal"_a,
             "scale"_a.none(), "window"_a.none(), "softcap"_a.none(), "sinks"_a.none(),
             "out"_a.none(), "out_dtype"_a.none(), "accuracy"_a, "threads"_a.none(),
             "plan"_a.none(), "device"_a.none());
  module.def("attention_shape", [](nb::handle q, nb::handle k, nb::handle v) {
    return to_list(attention_shape(dims_of(q), dims_of(k), dims_of(v)));
  });
}

}  // namespace cliffless::python
