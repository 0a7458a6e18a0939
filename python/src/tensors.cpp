#include <cliffless/convert.hpp>
#include <cliffless/softmax.hpp>

#include "bindings.hpp"

namespace cliffless::python {
namespace {

nb::object convert(nb::handle x, nb::handle dtype, nb::handle out, bool saturate, bool inplace,
                   Threads threads, PlanText plan) {
  const Options options = options_of("convert", "strict", threads, plan);
  const Array input = as_input("convert", "x", x, Types::floats);
  if (dtype.is_none() && out.is_none())
    refuse_type("convert: dtype is None; name a type, or pass out=");
  if (inplace && !out.is_none()) refuse("convert: pass out= or inplace=True, not both");
  const Array result =
      inplace ? front_of("convert", x, dtype)
              : as_output("convert", out, dtype, input.view.dtype, input.view.shape, Types::floats);
  without_gil([&] {
    cliffless::convert(input.view, result.view, saturate ? Overflow::saturate : Overflow::usual,
                       options);
  });
  return result.object;
}

template <bool kLog>
nb::object softmax(nb::handle x, int axis, nb::handle out, nb::handle out_dtype,
                   std::string_view accuracy, bool zero_masked_rows, Threads threads,
                   PlanText plan) {
  const char* op = kLog ? "log_softmax" : "softmax";
  const Options options = options_of(op, accuracy, threads, plan);
  const Array input = as_input(op, "x", x);
  const Array result = as_output(op, out, out_dtype, input.view.dtype, input.view.shape);
  const MaskedRows masked = zero_masked_rows ? MaskedRows::zero : MaskedRows::nan;
  without_gil([&] {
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
      "plan"_a = nb::none(),
      "x in another floating-point type, rounded once to nearest even.\n\n"
      "A new result is C-contiguous, so this also reorders a transposed view. With saturate,\n"
      "values beyond the type's range become its largest. In place, the result is a view of\n"
      "the front of x, whose own values are lost.");
  const auto def_softmax = [&](const char* name, auto function, const char* doc) {
    module.def(name, function, "x"_a.none(), "axis"_a = -1, "out"_a = nb::none(),
               "out_dtype"_a = nb::none(), "accuracy"_a = "strict", "zero_masked_rows"_a = false,
               nb::kw_only(), "threads"_a = nb::none(), "plan"_a = nb::none(), doc);
  };
  def_softmax("softmax", softmax<false>,
              "exp(x) / sum(exp(x)) along an axis, summed in float32 or wider. out may be x.\n\n"
              "A row that is all -inf gives NaNs, or zeros with zero_masked_rows.");
  def_softmax("log_softmax", softmax<true>, "The logarithm of softmax, with the same arguments.");
}

}  // namespace cliffless::python
