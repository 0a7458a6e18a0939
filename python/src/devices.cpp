#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cliffless/device.hpp>

#include "bindings.hpp"

namespace cliffless::python {

void bind_devices(nb::module_& module) {
  const nb::exception<DeviceError> error(module, "DeviceError", PyExc_RuntimeError);
  const nb::exception<DeviceMemoryError> no_memory(
      module, "DeviceMemoryError", nb::make_tuple(error, nb::handle(PyExc_MemoryError)));
  error.attr("__doc__") = R"(A CUDA or OpenCL device is absent, or has failed.

The message names the device and the cause. Calls on the CPU still work.

>>> try:
...     cliffless.softmax(np.ones(4), device="cuda:99")
... except cliffless.DeviceError:
...     print("no such device")
no such device
)";
  no_memory.attr("__doc__") = R"(A device has run out of memory.

Smaller calls can still succeed. It is both a DeviceError and a MemoryError:

>>> issubclass(cliffless.DeviceMemoryError, MemoryError)
True
)";
  nb::class_<DeviceSummary>(module, "Device", R"(A CUDA or OpenCL device, as devices() lists it.

id is what an operation's device= takes, such as "cuda:0". name is the driver's, and memory_bytes
is all of its memory. is_cpu is true for OpenCL on a CPU, and has_f64 if it takes float64.

>>> gpus = [device.id for device in cliffless.devices() if not device.is_cpu]
)")
      .def_prop_ro(
          "id", [](const DeviceSummary& d) { return to_string(d.device); }, "What device= takes.")
      .def_ro("name", &DeviceSummary::name)
      .def_ro("is_cpu", &DeviceSummary::is_cpu)
      .def_ro("has_f64", &DeviceSummary::has_f64)
      .def_ro("memory_bytes", &DeviceSummary::memory_bytes)
      .def("__repr__", [](const DeviceSummary& d) {
        return concat("<cliffless.Device ", to_string(d.device), ' ', printable(d.name), '>');
      });
  module.def("devices", devices, R"(Lists the CUDA and OpenCL devices, with the GPUs first.

The list is empty if there is no driver; `cliffless info` says why.

>>> all(device.id.startswith(("cuda:", "opencl:")) for device in cliffless.devices())
True
)");
}

}  // namespace cliffless::python
