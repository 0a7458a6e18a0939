#include <nanobind/stl/complex.h>

#include <cliffless/linear.hpp>
#include <cliffless/matmul.hpp>

#include "call.hpp"
#include "core/factor.hpp"

namespace cliffless::python {
namespace {

nb::object matmul(nb::handle a, nb::handle b, nb::handle out, nb::handle out_dtype,
                  std::complex<double> alpha, std::complex<double> beta, std::string_view accuracy,
                  bool conj_a, bool conj_b, Threads threads, PlanText plan, nb::handle device) {
  Call call("matmul", accuracy, threads, plan, device);
  Array left = call.uses(as_input("matmul", "a", a, Types::numbers));
  Array right = call.uses(as_input("matmul", "b", b, Types::numbers));
  left.view.conjugate ^= conj_a;
  right.view.conjugate ^= conj_b;
  if (!(is_zero(beta.real()) && is_zero(beta.imag())) && out.is_none())
    refuse("matmul: beta scales what out holds; pass out=, or leave beta at 0");
  DType usual = result_type(left.view.dtype, right.view.dtype);
  if (!is_zero(alpha.imag())) usual = result_type(usual, DType::c64);
  Array result = call.output(out, out_dtype, usual, matmul_shape(left.view.shape, right.view.shape),
                             Types::numbers);
  call.run(result, [&](const Options& options) {
    cliffless::matmul(left.view, right.view, result.view, alpha, beta, options);
  });
  return out.is_none() ? returned(std::move(result)) : result.object;
}

/// `holder` keeps them alive, unless they are packed.
Weights weights_of(Call& call, const char* op, const char* name, nb::handle value, Array& holder) {
  if (nb::isinstance<PackedMatrix>(value)) {
    const auto& packed = nb::cast<const PackedMatrix&>(value);
    call.uses(packed);
    return packed;
  }
  holder = call.uses(as_weights(op, value, name));
  return holder.view;
}

/// `grouped_linear` if there are `ids`.
nb::object fused_linear(nb::handle x, nb::handle w, nb::handle ids, nb::handle bias, nb::handle out,
                        std::string_view accuracy, nb::handle out_dtype, Threads threads,
                        PlanText plan, nb::handle device,
                        std::optional<std::string_view> activation, nb::handle gate) {
  const bool grouped = !ids.is_none();
  const char* op = grouped ? "grouped_linear" : "linear";
  Call call(op, accuracy, threads, plan, device);
  const Activation function = activation_of(op, activation);
  std::array<Array, 2> holders;
  const Weights weights = weights_of(call, op, "w", w, holders[0]);
  const auto gating =
      gate.is_none() ? std::nullopt : std::optional(weights_of(call, op, "gate", gate, holders[1]));
  const bool wide =
      weights.view.dtype == DType::f64 || (gating && gating->view.dtype == DType::f64);
  // A list has no type of its own to keep, and a bias is small.
  Array input = call.uses(as_input(op, "x", x));
  if (!wide && (nb::isinstance<nb::list>(x) || nb::isinstance<nb::tuple>(x)))
    input = as_f32(op, "x", input.object);
  Array offsets = bias.is_none() ? Array{} : call.uses(as_input(op, "bias", bias));
  if (offsets.view.dtype == DType::f64 && !wide && input.view.dtype != DType::f64 &&
      is_array(offsets.object))
    offsets = as_f32(op, "bias", offsets.object);
  const Array experts = grouped ? call.uses(as_input(op, "ids", ids, Types::integers)) : Array{};
  const Array result = call.output(
      out, out_dtype, wide ? DType::f64 : input.view.dtype,
      grouped ? grouped_linear_shape(input.view.shape, weights.view.shape, experts.view.shape)
              : linear_shape(input.view.shape, weights.view.shape));
  const auto added = bias.is_none() ? std::nullopt : std::optional<View>(offsets.view);
  call.run(result, [&](const Options& options) {
    grouped ? cliffless::grouped_linear(input.view, weights, experts.view, result.view, added,
                                        function, gating, options)
            : cliffless::linear(input.view, weights, result.view, added, function, gating, options);
  });
  return result.object;
}

nb::object linear(nb::handle x, nb::handle w, nb::handle bias, nb::handle out,
                  std::string_view accuracy, nb::handle out_dtype, Threads threads, PlanText plan,
                  nb::handle device) {
  return fused_linear(x, w, nb::none(), bias, out, accuracy, out_dtype, threads, plan, device, {},
                      nb::none());
}

template <Dims (*kShape)(const Dims&, const Dims&)>
nb::list shape_of(nb::handle a, nb::handle b) {
  return to_list(kShape(dims_of(a), dims_of(b)));
}

}  // namespace

void bind_products(nb::module_& module) {
  using namespace nb::literals;
  module.def("matmul", matmul, "a"_a.none(), "b"_a.none(), "out"_a.none(), "out_dtype"_a.none(),
             "alpha"_a, "beta"_a, "accuracy"_a, "conj_a"_a, "conj_b"_a, "threads"_a.none(),
             "plan"_a.none(), "device"_a.none());
  module.def("linear", linear, "x"_a.none(), "w"_a.none(), "bias"_a.none(), "out"_a.none(),
             "accuracy"_a, "out_dtype"_a.none(), "threads"_a.none(), "plan"_a.none(),
             "device"_a.none());
  module.def("fused_linear", fused_linear, "x"_a.none(), "w"_a.none(), "ids"_a.none(),
             "bias"_a.none(), "out"_a.none(), "accuracy"_a, "out_dtype"_a.none(),
             "threads"_a.none(), "plan"_a.none(), "device"_a.none(), "activation"_a.none(),
             "gate"_a.none());
  module.def("grouped_linear_shape", [](nb::handle x, nb::handle w, nb::handle ids) {
    return to_list(grouped_linear_shape(dims_of(x), dims_of(w), dims_of(ids)));
  });
  module.def("matmul_shape", shape_of<matmul_shape>);
  module.def("linear_shape", shape_of<linear_shape>);
}

}  // namespace cliffless::python
