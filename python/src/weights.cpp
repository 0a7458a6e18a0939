// What the Python class PackedMatrix holds.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <cliffless/device.hpp>
#include <cliffless/quantized.hpp>

#include "api/packed_storage.hpp"
#include "call.hpp"
#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "measure/tensor.hpp"

namespace cliffless::python {
namespace {

nb::object unpack(const PackedMatrix& packed, Threads threads) {
  const Array result = new_weights(packed.dtype(), packed.shape());
  without_gil([&] { cliffless::unpack(packed, result.view, {.threads = threads.value_or(0)}); });
  return result.object;
}

PackedMatrix pack(nb::handle w, nb::handle device, Threads threads, PlanText plan) {
  Call call("pack", "strict", threads, plan, device);
  const Array weights = call.uses(as_weights("pack", w));
  std::optional<PackedMatrix> packed;
  call.run({}, [&](const Options& options) {
    packed = cliffless::pack(weights.view, options);
    // A framework may take its bytes to any stream.
    if (packed->device().kind == Device::Kind::cuda)
      gpu::open_stream(packed->device(), options.queue)->wait();
  });
  return *packed;
}

PackedMatrix borrow(nb::handle bytes, std::string_view format, nb::handle shape,
                    std::string_view layout) {
  const std::optional<DType> dtype = parse_dtype(format);
  if (!dtype) refuse("'", format, "' is not a type of weights");
  return borrow_packed(as_bytes("linear", bytes).view, *dtype, dims_of(shape), layout);
}

/// The values of the rows that a tensor names.
nb::object take_rows(const PackedMatrix& table, nb::handle ids, nb::handle dtype) {
  Call call("embedding", "strict", {}, {}, nb::none());
  const Array given = call.uses(as_input("embedding", "the indices", ids, Types::integers));
  const View& view = given.view;
  if ((view.dtype != DType::i32 && view.dtype != DType::i64) || view.device != Device{})
    refuse_type("embedding: the indices must be int32 or int64, and on the CPU");
  Dims shape = view.shape;
  shape.push_back(table.shape().back());
  const Array result = call.output(nb::none(), dtype, DType::f32, shape);
  call.run(result, [&](const Options& options) {
    std::vector<Index> rows;
    if (is_empty(shape)) return;
    for_each_offset(view.shape, view.strides, [&](Index offset) {
      const std::byte* id = static_cast<const std::byte*>(view.data) + offset * size_of(view.dtype);
      rows.push_back(view.dtype == DType::i32 ? read_as<std::int32_t>(id) : read_as<Index>(id));
    });
    const Buffer blocks(quantized_bytes(table.dtype(), shape));
    unpack_rows(table, rows, blocks.data());
    dequantize({blocks.data(), table.dtype(), shape}, result.view, options);
  });
  return result.object;
}

/// One row of bytes: a NumPy array, or on CUDA a DLPack capsule.
nb::object exported_bytes(nb::pointer_and_handle<PackedMatrix> self) {
  const PackedMatrix& w = *self.p;
  if (w.device() == Device{})
    return borrowed_array(View(w.storage().data(), DType::u8, {1, w.bytes()}), self.h, true);
  return nb::cast(nb::ndarray<std::uint8_t>(
      const_cast<void*>(w.storage().data()), {1, static_cast<std::size_t>(w.bytes())}, self.h, {},
      nb::dtype<std::uint8_t>(), nb::device::cuda::value, w.device().index));
}

}  // namespace

void bind_weights(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PackedMatrix>(module, "Packed")
      .def_prop_ro("shape", [](const PackedMatrix& w) { return nb::tuple(to_list(w.shape())); })
      .def_prop_ro("format", [](const PackedMatrix& w) { return name_of(w.dtype()); })
      .def_prop_ro("device", [](const PackedMatrix& w) { return to_string(w.device()); })
      .def_prop_ro("layout",
                   [](const PackedMatrix& w) { return packed_layout(w.dtype(), w.device()); })
      .def_prop_ro("nbytes", &PackedMatrix::bytes)
      .def("bytes", exported_bytes);
  module.def("pack", pack, "w"_a.none(), "device"_a.none(), "threads"_a.none(), "plan"_a.none());
  module.def("take_rows", take_rows);
  module.def("borrow", borrow, nb::keep_alive<0, 1>());
  module.def("unpack", unpack, "w"_a, "threads"_a.none());
}

}  // namespace cliffless::python
