#include <nanobind/stl/filesystem.h>

#include "bindings.hpp"
#include "platform/settings.hpp"

/// How threadpoolctl tells this file from others of its name.
extern "C" [[gnu::visibility("default")]] void cliffless_python_extension() {}

NB_MODULE(_core, module) {
  using namespace cliffless::python;
  // Frameworks keep our objects past the interpreter's end.
  nb::set_leak_warnings(false);
  import_array_libraries();
  module.attr("__version__") = cliffless::version();
  module.def("default_threads", cliffless::default_threads,
             R"(The most threads that a call uses if it is given none.

That is what set_default_threads was given, or else CLIFFLESS_NUM_THREADS, OPENBLAS_NUM_THREADS or
OMP_NUM_THREADS, or else the physical cores that affinity and the cgroup quota allow.

>>> cliffless.default_threads() >= 1
True
)");
  module.def("set_default_threads", cliffless::set_default_threads, nb::arg("threads"),
             R"(Sets the default number of threads for the whole process. 0 restores the usual one.

>>> cliffless.set_default_threads(1)
>>> cliffless.default_threads()
1
>>> cliffless.set_default_threads(0)
)");
  module.def("cache_folder", [] { return cliffless::settings().cache_folder; });
  module.attr("MAX_THREADS") = cliffless::kMaxThreads;
  module.def("defers_bf16", [] { return cliffless::settings().deference.bf16; });
  nb::list types;
  for (int i = 0; i <= static_cast<int>(cliffless::DType::u64); ++i)
    types.append(numpy_dtype(static_cast<cliffless::DType>(i)));
  module.attr("types") = types;
  bind_devices(module);
  bind_quantized(module);
  bind_weights(module);
  bind_compiled(module);
  bind_products(module);
  bind_tensors(module);
  bind_attention(module);
  bind_model(module);
  bind_tuning(module);
  bind_xla(module);
  guard_entries(module);
}
