#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cliffless/device.hpp>

#include "bindings.hpp"

namespace cliffless::python {

void bind_devices(nb::module_& module) {
  const nb::exception<DeviceError> error(module, "DeviceError", PyExc_RuntimeError);
  const nb::exception<DeviceMemoryError> no_memory(
      module, "DeviceMemoryError", nb::make_tuple(error, nb::handle(PyExc_MemoryError)));
  nb::class_<DeviceSummary>(module, "Device", "One that devices() lists.")
      .def_prop_ro(
          "id", [](const DeviceSummary& d) { return to_string(d.device); }, "What device= takes.")
      .def_ro("name", &DeviceSummary::name)
      .def_ro("is_cpu", &DeviceSummary::is_cpu)
      .def_ro("has_f64", &DeviceSummary::has_f64)
      .def_ro("memory_bytes", &DeviceSummary::memory_bytes)
      .def("__repr__", [](const DeviceSummary& d) {
        return concat("<cliffless.Device ", to_string(d.device), ' ', printable(d.name), '>');
      });
  module.def("devices", devices, "The devices beside the CPU, with the GPUs first.");
}

}  // namespace cliffless::python
