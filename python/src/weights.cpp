#include <nanobind/stl/string.h>

#include <cliffless/device.hpp>
#include <cliffless/linear.hpp>

#include "call.hpp"

namespace cliffless::python {
namespace {

/// A pickle holds this and the unpacked weights, since the packed layout differs among CPUs,
/// and then their device if they are on one.
constexpr int kPickleVersion = 1;

nb::object unpack(const PackedMatrix& packed, Threads threads) {
  const Array result = new_weights(packed.dtype(), packed.shape());
  without_gil([&] { cliffless::unpack(packed, result.view, {.threads = threads.value_or(0)}); });
  return result.object;
}

PackedMatrix pack(nb::handle w, nb::handle device, Threads threads, PlanText plan) {
  Call call("pack", "strict", threads, plan, device);
  nb::object source = nb::borrow(w);
  if (nb::isinstance<PackedMatrix>(w)) {
    const auto& given = nb::cast<const PackedMatrix&>(w);
    if (device.is_none() || (nb::isinstance<nb::str>(device) &&
                             parse_device(nb::cast<std::string_view>(device)) == given.device()))
      return given;
    source = unpack(given, threads);
  }
  const Array weights = call.uses(as_weights("pack", source));
  std::optional<PackedMatrix> packed;
  call.run({}, [&](const Options& options) { packed = cliffless::pack(weights.view, options); });
  return *packed;
}

/// Weights from a device go back to it, in the library's own context, or to the CPU if it is
/// absent.
void restore(PackedMatrix* place, const nb::tuple& state) {
  if (state.size() < 2 || state.size() > 3 || !state[0].equal(nb::int_(kPickleVersion))) {
    refuse("this PackedMatrix was pickled in a format that cliffless ", version(),
           " does not know; upgrade cliffless");
  }
  nb::object device = nb::none();
  for (const DeviceSummary& each : state.size() == 3 ? devices() : std::vector<DeviceSummary>()) {
    if (state[2].equal(nb::cast(to_string(each.device)))) device = state[2];
  }
  new (place) PackedMatrix(pack(state[1], device, Threads{}, PlanText{}));
}

}  // namespace

void bind_weights(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PackedMatrix>(module, "PackedMatrix",
                           "Weights laid out for this CPU or a device by pack().")
      .def_prop_ro("shape",
                   [](const PackedMatrix& w) { return nb::make_tuple(w.shape()[0], w.shape()[1]); })
      .def_prop_ro(
          "dtype",
          [](const PackedMatrix& w) {
            return is_quantized(w.dtype()) ? nb::none() : numpy_dtype(w.dtype());
          },
          "None for quantized weights.")
      .def_prop_ro("format", [](const PackedMatrix& w) { return name_of(w.dtype()); })
      .def_prop_ro("device", [](const PackedMatrix& w) { return to_string(w.device()); })
      .def_prop_ro("nbytes", &PackedMatrix::bytes)
      .def(
          "__repr__",
          [](const PackedMatrix& w) {
            return nb::str(concat("<cliffless.PackedMatrix ", w.dtype(), ' ', w.shape(),
                                  w.device() == Device{} ? "" : " on " + to_string(w.device()), '>')
                               .c_str());
          })
      .def("__getstate__",
           [](const PackedMatrix& w) {
             const nb::object weights = unpack(w, Threads{});
             return w.device() == Device{}
                        ? nb::make_tuple(kPickleVersion, weights)
                        : nb::make_tuple(kPickleVersion, weights, to_string(w.device()));
           })
      .def("__setstate__", restore)
      .attr("__module__") = "cliffless";
  module.def("pack", pack, "w"_a.none(), "device"_a = nb::none(), nb::kw_only(),
             "threads"_a = nb::none(), "plan"_a = nb::none(),
             "Copies weights of shape (N, K) into the layout that linear() reads fastest.\n\n"
             "On a device, named or given as a PyOpenCL queue, they stay there until released.");
  module.def("unpack", unpack, "w"_a, nb::kw_only(), "threads"_a = nb::none(),
             "The weights that were packed, bit for bit.");
}

}  // namespace cliffless::python
