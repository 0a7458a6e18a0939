// The Python class QuantizedMatrix as a view, and back.
#include <cliffless/quantized.hpp>

#include "call.hpp"
#include "core/dtype.hpp"
#include "torch.hpp"

namespace cliffless::python {
namespace {

nb::handle quantized_class;

DType format_named(std::string_view name) {
  const std::optional<DType> format = parse_dtype(name);
  if (!format || !is_quantized(*format))
    refuse("'", name, "' is not a quantized format; use one of ", quantized_names());
  return *format;
}

Dims shape_in_bytes(DType format, Dims shape) {
  quantized_bytes(format, shape);  // Checks the shape.
  shape.back() = bytes_of(format, shape.back());
  return shape;
}

nb::object wrap(const nb::object& bytes, DType format, const Dims& shape) {
  return quantized_class(bytes, name_of(format), to_list(shape));
}

}  // namespace

Array as_weights(const char* op, nb::handle value, const char* name) {
  if (is_array(value) || !nb::isinstance(value, quantized_class)) return as_input(op, name, value);
  const DType format = format_named(nb::cast<std::string_view>(value.attr("_format")));
  Array blocks = as_bytes(op, value.attr("_data"));
  MutableView& view = blocks.view;
  const int last = view.rank() - 1;
  for (int axis = 0; axis <= last; ++axis) {
    const bool whole =
        axis == last ? view.strides[axis] == 1 : view.strides[axis] % size_of(format) == 0;
    if (!whole && view.shape[axis] > 1) {
      refuse(op, ": the rows of ", name,
             "'s bytes are not contiguous, or not whole blocks apart; copy them "
             "with np.ascontiguousarray");
    }
    std::int64_t& count = axis == last ? view.shape[axis] : view.strides[axis];
    count = count / size_of(format) * block_size(format);
  }
  view.strides[last] = 1;
  view.dtype = format;
  return blocks;
}

Array new_weights(DType dtype, const Dims& shape, nb::handle like_tensor) {
  if (!is_quantized(dtype)) return new_array(dtype, shape);
  const Dims rows = shape_in_bytes(dtype, shape);
  const Array bytes =
      like_tensor ? new_tensor(like_tensor, DType::u8, rows) : new_array(DType::u8, rows);
  return {wrap(bytes.object, dtype, shape), MutableView(bytes.view.data, dtype, shape)};
}

nb::object read_only_weights(const View& view, nb::handle owner) {
  if (!is_quantized(view.dtype)) return borrowed_array(view, owner);
  const Dims shape = view.rank() == 1 ? Dims{1, view.shape[0]} : view.shape;
  return wrap(borrowed_array(View(view.data, DType::u8, shape_in_bytes(view.dtype, shape)), owner),
              view.dtype, shape);
}

void bind_quantized(nb::module_& module) {
  using namespace nb::literals;
  module.def("register_quantized", [](nb::handle type) { quantized_class = type; });
  module.def("row_bytes", [](std::string_view format, std::int64_t k) {
    return quantized_bytes(format_named(format), {k});
  });
  module.def(
      "quantize",
      [](nb::handle w, std::string_view format, Threads threads, nb::handle importance) {
        Call call("quantize", "strict", threads, {}, nb::none());
        const Array weights = call.uses(as_input("quantize", "w", w));
        const Array counts = importance.is_none()
                                 ? weights
                                 : call.uses(as_input("quantize", "importance", importance));
        const Array result = new_weights(format_named(format), weights.view.shape,
                                         weights.is_tensor ? w : nb::handle());
        call.run(result, [&](const Options& options) {
          importance.is_none() ? quantize(weights.view, result.view, options)
                               : quantize(weights.view, result.view, counts.view, options);
        });
        return result.object;
      },
      "w"_a.none(), "format"_a, "threads"_a.none(), "importance"_a.none() = nb::none());
  module.def(
      "dequantize",
      [](nb::handle w, nb::handle out, nb::handle out_dtype, Threads threads) {
        Call call("dequantize", "strict", threads, {}, nb::none());
        const Array blocks = call.uses(as_weights("dequantize", w));
        const Array result = call.output(out, out_dtype, DType::f32, blocks.view.shape);
        call.run(result,
                 [&](const Options& options) { dequantize(blocks.view, result.view, options); });
        return result.object;
      },
      "w"_a, "out"_a.none(), "out_dtype"_a.none(), "threads"_a.none());
}

}  // namespace cliffless::python
