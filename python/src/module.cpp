#include "bindings.hpp"

NB_MODULE(_core, module) {
  using namespace cliffless::python;
  import_array_libraries();
  module.attr("__version__") = cliffless::version();
  module.def("default_threads", cliffless::default_threads,
             "CLIFFLESS_NUM_THREADS, or else the cores that affinity and the cgroup quota allow.");
  bind_devices(module);
  bind_quantized(module);
  bind_weights(module);
  bind_products(module);
  bind_tensors(module);
  bind_model(module);
  bind_tuning(module);
}
