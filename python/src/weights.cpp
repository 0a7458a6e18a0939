// What the Python class PackedMatrix holds.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <cliffless/device.hpp>

#include "api/packed_storage.hpp"
#include "call.hpp"
#include "core/dtype.hpp"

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
  module.def("borrow", borrow, nb::keep_alive<0, 1>());
  module.def("unpack", unpack, "w"_a, "threads"_a.none());
}

}  // namespace cliffless::python
