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

nb::object softmax(bool log, nb::handle x, int axis, nb::handle out, nb::handle out_dtype,
                   std::string_view accuracy, bool zero_masked_rows, Threads threads, PlanText plan,
                   nb::handle device) {
  const char* op = log ? "log_softmax" : "softmax";
  Call call(op, accuracy, threads, plan, device);
  const Array input = call.uses(as_input(op, "x", x));
  const Array result = call.output(out, out_dtype, input.view.dtype, input.view.shape);
  const MaskedRows masked = zero_masked_rows ? MaskedRows::zero : MaskedRows::nan;
  call.run(result, [&](const Options& options) {
    log ? log_softmax(input.view, result.view, axis, masked, options)
        : cliffless::softmax(input.view, result.view, axis, masked, options);
  });
  return result.object;
}

}  // namespace

void bind_tensors(nb::module_& module) {
  using namespace nb::literals;
  module.def("convert", convert, "x"_a.none(), "dtype"_a.none(), "out"_a.none(), "saturate"_a,
             "inplace"_a, "threads"_a.none(), "plan"_a.none(), "device"_a.none());
  module.def("softmax", softmax, "log"_a, "x"_a.none(), "axis"_a, "out"_a.none(),
             "out_dtype"_a.none(), "accuracy"_a, "zero_masked_rows"_a, "threads"_a.none(),
             "plan"_a.none(), "device"_a.none());
}

}  // namespace cliffless::python
