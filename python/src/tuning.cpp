#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cliffless/device.hpp>
#include <cliffless/tune.hpp>

#include "bindings.hpp"

namespace cliffless::python {
namespace {

std::vector<Tuning> tune(const std::vector<std::string>& problems, double budget, Threads threads,
                         bool cold, bool exhaustive, nb::handle progress, std::string_view device) {
  // An exception, Ctrl-C's too, is raised once the tuning has stored what it has.
  std::exception_ptr raised;
  const auto report = [&](const TuneProgress& at) {
    const nb::gil_scoped_acquire held;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return progress.is_none() || !progress(at.problem, at.spent).is(Py_False);
    } catch (const nb::python_error&) {
      raised = std::current_exception();
      return false;
    }
  };
  auto tunings = without_gil([&] {
    return cliffless::tune(
        problems, {budget, threads.value_or(0), cold, exhaustive, report, parse_device(device)});
  });
  if (raised) std::rethrow_exception(raised);
  return tunings;
}

}  // namespace

void bind_tuning(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Candidate>(module, "Candidate")
      .def_ro("plan", &Candidate::plan)
      .def_ro("seconds", &Candidate::seconds)
      .def_ro("failure", &Candidate::failure);
  nb::class_<Tuning>(module, "Tuning")
      .def_ro("problem", &Tuning::problem)
      .def_ro("threads", &Tuning::threads)
      .def_ro("usual", &Tuning::usual)
      .def_ro("best", &Tuning::best)
      .def_ro("candidates", &Tuning::candidates)
      .def_ro("space", &Tuning::space);
  module.def("tune", tune, "problems"_a, "budget"_a, "threads"_a.none(), "cold"_a, "exhaustive"_a,
             "progress"_a.none(), "device"_a);
  module.def("problems_of", [](const std::filesystem::path& path, const std::vector<int>& batches,
                               std::string_view accuracy) {
    return problems_of(load(path), batches, options_of("tune", accuracy, {}, {}).accuracy);
  });
  module.def("export_tuning", export_tuning, "path"_a,
             R"(Writes all tuning records to the JSON file at path, and returns their number.

>>> count = cliffless.export_tuning("tuning.json")
)");
  module.def(
      "import_tuning", import_tuning, "path"_a,
      R"(Adds the tuning records in the file at path to this user's, and returns their number.

A record serves CPUs and devices like the one that it was made on.

>>> cliffless.export_tuning("tuning.json") == cliffless.import_tuning("tuning.json")
True
)");
}

}  // namespace cliffless::python
