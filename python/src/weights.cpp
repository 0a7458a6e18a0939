#include <cliffless/linear.hpp>

#include "bindings.hpp"

namespace cliffless::python {
namespace {

/// A pickle holds this and the unpacked weights, since the packed layout differs among CPUs.
constexpr int kPickleVersion = 1;

PackedMatrix pack(nb::handle w, std::string_view device, Threads threads, PlanText plan) {
  if (device != "cpu")
    refuse("pack: device is '", device, "', and this build has kernels only for 'cpu'");
  if (nb::isinstance<PackedMatrix>(w)) return nb::cast<PackedMatrix>(w);
  const Array weights = as_weights("pack", w);
  const Options options = options_of("pack", "strict", threads, plan);
  return without_gil([&] { return cliffless::pack(weights.view, options); });
}

nb::object unpack(const PackedMatrix& packed, Threads threads) {
  const Array result = new_weights(packed.dtype(), packed.shape());
  without_gil([&] { cliffless::unpack(packed, result.view, {.threads = threads.value_or(0)}); });
  return result.object;
}

void restore(PackedMatrix* place, const nb::tuple& state) {
  if (state.size() != 2 || !state[0].equal(nb::int_(kPickleVersion))) {
    refuse("this PackedMatrix was pickled in a format that cliffless ", version(),
           " does not know; upgrade cliffless");
  }
  new (place) PackedMatrix(pack(state[1], "cpu", Threads{}, PlanText{}));
}

}  // namespace

void bind_weights(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PackedMatrix>(module, "PackedMatrix", "Weights laid out for this CPU by pack().")
      .def_prop_ro("shape",
                   [](const PackedMatrix& w) { return nb::make_tuple(w.shape()[0], w.shape()[1]); })
      .def_prop_ro(
          "dtype",
          [](const PackedMatrix& w) {
            return is_quantized(w.dtype()) ? nb::none() : numpy_dtype(w.dtype());
          },
          "None for quantized weights.")
      .def_prop_ro("format", [](const PackedMatrix& w) { return name_of(w.dtype()); })
      .def_prop_ro("nbytes", &PackedMatrix::bytes)
      .def("__repr__",
           [](const PackedMatrix& w) {
             return nb::str(
                 concat("<cliffless.PackedMatrix ", w.dtype(), ' ', w.shape(), '>').c_str());
           })
      .def("__getstate__",
           [](const PackedMatrix& w) {
             return nb::make_tuple(kPickleVersion, unpack(w, Threads{}));
           })
      .def("__setstate__", restore)
      .attr("__module__") = "cliffless";
  module.def("pack", pack, "w"_a.none(), "device"_a = "cpu", nb::kw_only(),
             "threads"_a = nb::none(), "plan"_a = nb::none(),
             "Copies weights of shape (N, K) into the layout that linear() reads fastest.");
  module.def("unpack", unpack, "w"_a, nb::kw_only(), "threads"_a = nb::none(),
             "The weights that were packed, bit for bit.");
}

}  // namespace cliffless::python
