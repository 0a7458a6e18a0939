// The registry, device and back end that ggml loads. Members are set by name, since their order
// changes from one revision to the next.
//
// ggml gives a device one type of buffer, for its weights and its results alike. Packed weights
// must be closed to the CPU back end, but results must be open to it, or each would be copied. So
// the listed device has the type for weights, and each back end belongs to an unlisted twin.
#include <dlfcn.h>
#include <ggml-impl.h>

#include <string_view>

#include "buffers.hpp"
#include "graph.hpp"
#include "platform/per_thread.hpp"
#include "platform/settings.hpp"
#include "products.hpp"

namespace cliffless::ggml {
namespace {

constexpr const char* kName = "CLIFFLESS";

struct PlugIn {
  ggml_backend_reg registry{};
  ggml_backend_device listed{};
  ggml_backend_buffer_type weights = buffer_type(Holds::weights, &listed);

  PlugIn();
};

PlugIn& plug_in() {
  static PlugIn only;
  return only;
}

/// Freeing it frees only its runner: the host may free buffers of its type later.
struct Backend {
  Backend();

  ggml_backend backend{};
  ggml_backend_device twin;
  std::optional<GraphRunner> runner{std::in_place};
  ggml_backend_buffer_type own_results = buffer_type(Holds::results, &twin);
  /// With the CPU's own type, the two share one buffer, and the host prefers us for any node.
  ggml_backend_buffer_type_t results = runner->host_buffer_type();

  /// llama.cpp tries flash attention and other fused operations once, after it has made its
  /// scheduler and before that has any memory. It turns off those that a device other than the
  /// layer's own takes then.
  enum class Stage { alone, scheduled, running } stage = Stage::alone;
};

Backend& backend_of(void* context) { return *static_cast<Backend*>(context); }
GraphRunner& runner_of(ggml_backend_t backend) {
  return backend_of(backend->context).runner.value();
}

/// Older trees have no such parameters. There only what happens to have memory apart is fused.
template <class... Parameters>
void optimize(ggml_backend_t backend, ggml_cgraph* graph, Parameters*... parameters) {
  keep_for_fusion(*graph, runner_of(backend).takes_all_between(),
                  [&]([[maybe_unused]] ggml_tensor* tensor, [[maybe_unused]] ggml_tensor* until) {
                    (parameters->add_alloc_dep(parameters->user_data, tensor, until), ...);
                  });
}

Backend::Backend() : twin(plug_in().listed) {
  static ggml_guid guid = "cliffless ggml1";
  if (results == nullptr) results = &own_results;
  backend.guid = &guid;
  backend.device = &twin;
  backend.context = twin.context = this;
  backend.iface.get_name = [](ggml_backend_t) { return kName; };
  backend.iface.graph_compute = [](ggml_backend_t self, ggml_cgraph* graph) {
    try {
      if (can_throw()) return runner_of(self).run(*graph);
    } catch (const std::bad_alloc& error) {
      report("a graph", error);
    }
    return GGML_STATUS_ALLOC_FAILED;
  };
  backend.iface.graph_optimize = optimize;
  backend.iface.free = [](ggml_backend_t self) { backend_of(self->context).runner.reset(); };
  // A scheduler calls this before it reserves memory, and after it has run.
  backend.iface.synchronize = [](ggml_backend_t self) {
    if (Stage& now = backend_of(self->context).stage; now == Stage::scheduled) now = Stage::running;
  };

  twin.iface.get_buffer_type = [](ggml_backend_dev_t self) {
    return backend_of(self->context).results;
  };
  twin.iface.supports_op = [](ggml_backend_dev_t self, const ggml_tensor* node) {
    const Backend& own = backend_of(self->context);
    if (is_view(*node) || is_our_product(*node)) return true;
    if (own.stage == Stage::scheduled && !is_our_gate(*node)) return false;
    return Attention::takes(*node) || (own.runner && own.runner->takes_other(*node));
  };
  // A new scheduler asks this of each of its back ends.
  twin.iface.supports_buft = [](ggml_backend_dev_t self, ggml_backend_buffer_type_t type) {
    if (Stage& now = backend_of(self->context).stage; now == Stage::alone) now = Stage::scheduled;
    return plug_in().listed.iface.supports_buft(self, type);
  };
}

ggml_backend_device_i device_interface() {
  ggml_backend_device_i device{};
  device.get_name = [](ggml_backend_dev_t) { return kName; };
  device.get_description = [](ggml_backend_dev_t) { return "cliffless kernels on the CPU"; };
  device.get_memory = [](ggml_backend_dev_t, std::size_t* free, std::size_t* total) {
    *free = *total = 0;
  };
  device.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_ACCEL; };
  device.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props* props) {
    *props = {};
    props->name = kName;
    props->description = self->iface.get_description(self);
    props->type = GGML_BACKEND_DEVICE_TYPE_ACCEL;
    // Work is done when a call returns, which serves for both. Without them llama.cpp would not
    // pipeline its GPUs.
    props->caps.async = props->caps.events = true;
  };
  device.init_backend = [](ggml_backend_dev_t, const char*) { return &(new Backend)->backend; };
  device.get_buffer_type = [](ggml_backend_dev_t) { return &plug_in().weights; };
  device.supports_op = [](ggml_backend_dev_t, const ggml_tensor* node) {
    return is_view(*node) || is_our_product(*node) || Attention::takes(*node);
  };
  device.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
    return type == &plug_in().weights ||
           (type->iface.is_host != nullptr && type->iface.is_host(type));
  };
  return device;
}

void set_threads(ggml_backend_t backend, int threads) { runner_of(backend).set_threads(threads); }

void set_abort_callback(ggml_backend_t backend, ggml_abort_callback callback, void* data) {
  runner_of(backend).set_abort_callback(callback, data);
}

PlugIn::PlugIn() {
  registry.api_version = GGML_BACKEND_API_VERSION;
  registry.iface.get_name = [](ggml_backend_reg_t) { return kName; };
  registry.iface.get_device_count = [](ggml_backend_reg_t) -> std::size_t { return 1; };
  registry.iface.get_device = [](ggml_backend_reg_t, std::size_t) { return &plug_in().listed; };
  registry.iface.get_proc_address = [](ggml_backend_reg_t, const char* text) -> void* {
    const std::string_view name = text;
    if (name == "ggml_backend_set_n_threads") return reinterpret_cast<void*>(set_threads);
    if (name == "ggml_backend_set_abort_callback")
      return reinterpret_cast<void*>(set_abort_callback);
    return nullptr;
  };
  listed.iface = device_interface();
  listed.reg = &registry;
}

}  // namespace
}  // namespace cliffless::ggml

/// Null declines, which leaves the host as it was.
extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  try {
    cliffless::settings();
    cliffless::ggml::note_loader(__builtin_return_address(0));
#if defined(CLIFFLESS_GGML_VERSION)
    // `cliffless run` gives one plug-in to every program.
    cliffless::ggml::check_version(CLIFFLESS_GGML_VERSION);
#endif
    return &cliffless::ggml::plug_in().registry;
  } catch (const std::exception& error) {
    cliffless::ggml::report("not loaded", error);
    return nullptr;
  }
}

/// glibc gives a library's constructors the program's arguments.
[[gnu::constructor]] static void read_arguments([[maybe_unused]] int count,
                                                [[maybe_unused]] char** arguments) {
#if defined(__GLIBC__)
  cliffless::ggml::note_arguments(count, arguments);
#endif
}

/// Most of llama.cpp's programs read GGML_BACKEND_PATH only if no back end is linked into them. In
/// the others, a plug-in that is preloaded asks to be loaded.
[[gnu::constructor]] static void join_if_preloaded() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  const auto count =
      reinterpret_cast<decltype(&ggml_backend_reg_count)>(dlsym(program, "ggml_backend_reg_count"));
  const auto load =
      reinterpret_cast<decltype(&ggml_backend_load)>(dlsym(program, "ggml_backend_load"));
  Dl_info own{};
  Dl_info first{};
  dladdr(reinterpret_cast<void*>(join_if_preloaded), &own);
  dladdr(dlsym(program, "ggml_backend_init"), &first);
  if (first.dli_fbase == own.dli_fbase && count != nullptr && load != nullptr && count() > 0)
    load(own.dli_fname);
}
