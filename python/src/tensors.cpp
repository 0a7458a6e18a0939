#include <cliffless/convert.hpp>
#include <cliffless/softmax.hpp>

#include "call.hpp"

namespace cliffless::python {
namespace {

nb::object convert(nb::handle x, nb::handle dtype, nb::handle out, bool saturate, bool inplace,
                   Threads threads, PlanText plan, nb::handle device) {
  Call call("convert", "strict", threads, plan, device);
  const Array input = call.uses(as_input("convert", "x", x, Types::floats));
  if (dtype.is_none() && out.is_none())
    refuse_type("convert: dtype is None; name a type, or pass out=");
  if (inplace && !out.is_none()) refuse("convert: pass out= or inplace=True, not both");
  const Array result =
      inplace ? front_of("convert", x, dtype)
              : call.output(out, dtype, input.view.dtype, input.view.shape, Types::floats);
  call.run(result, [&](const Options& options) {
    cliffless::convert(input.view, result.view, saturate ? Overflow::saturate : Overflow::usual,
                       options);
  });
  return result.object;
}

template <bool kLog>
nb::object softmax(nb::handle x, int axis, nb::handle out, nb::handle out_dtype,
                   std::string_view accuracy, bool zero_masked_rows, Threads threads, PlanText plan,
                   nb::handle device) {
  const char* op = kLog ? "log_softmax" : "softmax";
  Call call(op, accuracy, threads, plan, device);
  const Array input = call.uses(as_input(op, "x", x));
  const Array result = call.output(out, out_dtype, input.view.dtype, input.view.shape);
  const MaskedRows masked = zero_masked_rows ? MaskedRows::zero : MaskedRows::nan;
  call.run(result, [&](const Options& options) {
    kLog ? log_softmax(input.view, result.view, axis, masked, options)
         : cliffless::softmax(input.view, result.view, axis, masked, options);
  });
  return result.object;
}

}  // namespace

void bind_tensors(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "convert", convert, "x"_a.none(), "dtype"_a.none(), "out"_a = nb::none(),
      "saturate"_a = false, "inplace"_a = false, nb::kw_only(), "threads"_a = nb::none(),
      "plan"_a = nb::none(), "device"_a = nb::none(),
      "x in another floating-point type, rounded once to nearest even.\n\n"
      "A new result is C-contiguous, so this also reorders a transposed view. With saturate,\n"
      "values beyond the type's range become its largest. In place, the result is a view of\n"
      "the front of x, whose own values are lost.");
  const auto def_softmax = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "x"_a.none(), "axis"_a = -1, "out"_a = nb::none(),
               "out_dtype"_a = nb::none(), "accuracy"_a = "strict", "zero_masked_rows"_a = false,
               nb::kw_only(), "threads"_a = nb::none(), "plan"_a = nb::none(),
               "device"_a = nb::none(), doc);
  };
  def_softmax("softmax", softmax<false>,
              "exp(x) / sum(exp(x)) along an axis, summed in float32 or wider. out may be x.\n\n"
              "A row that is all -inf gives NaNs, or zeros with zero_masked_rows.");
  def_softmax("log_softmax", softmax<true>, "The logarithm of softmax, with the same arguments.");
}

}  // namespace cliffless::python
