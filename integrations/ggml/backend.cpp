// The registry, device and back end that ggml loads. Members are set by name, since their order
// changes from one revision to the next.
//
// ggml gives a device one type of buffer, for its weights and its results alike. Packed weights
// must be closed to the CPU back end, but results must be open to it, or each would be copied. So
// the listed device has the type for weights, and each back end belongs to an unlisted twin.
#include <dlfcn.h>
#include <ggml-impl.h>

#include <cstring>

#include "attention.hpp"
#include "buffers.hpp"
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

struct Operations {
  OpenMpTeam team = team_of(default_threads());
  Products products{team};
  Attention attention;
};

/// Freeing it frees only its operations: the host may free buffers of its type later.
struct Backend {
  Backend();

  ggml_backend backend{};
  ggml_backend_device twin;
  ggml_backend_buffer_type results = buffer_type(Holds::results, &twin);
  std::optional<Operations> operations{std::in_place};

  /// llama.cpp tries flash attention once, after it has made its scheduler and before that has any
  /// memory. It turns flash attention off if a device other than the layer's own takes it then.
  enum class Stage { alone, scheduled, running } stage = Stage::alone;
};

Backend& backend_of(void* context) { return *static_cast<Backend*>(context); }

bool is_view(const ggml_tensor& node) {
  return node.op == GGML_OP_NONE || node.op == GGML_OP_RESHAPE || node.op == GGML_OP_VIEW ||
         node.op == GGML_OP_PERMUTE || node.op == GGML_OP_TRANSPOSE;
}

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
  if (!can_throw()) return GGML_STATUS_ALLOC_FAILED;
  for (const ggml_tensor* node : std::span(graph->nodes, graph->n_nodes)) {
    if (is_view(*node) || (node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0) continue;
    try {
      Operations& own = backend_of(backend->context).operations.value();
      if (Products::takes(*node)) {
        own.products.run(*node);
      } else if (Attention::takes(*node)) {
        own.attention.run(*node, own.team);
      } else {
        refuse("this is neither attention nor a product with weights of ours");
      }
    } catch (const std::exception& error) {
      report(node->name, error);
      return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? GGML_STATUS_ALLOC_FAILED
                                                                    : GGML_STATUS_FAILED;
    }
  }
  return GGML_STATUS_SUCCESS;
}

Backend::Backend() : twin(plug_in().listed) {
  static ggml_guid guid = "cliffless ggml1";
  backend.guid = &guid;
  backend.device = &twin;
  backend.context = twin.context = results.context = this;
  backend.iface.get_name = [](ggml_backend_t) { return kName; };
  backend.iface.graph_compute = compute;
  backend.iface.free = [](ggml_backend_t self) { backend_of(self->context).operations.reset(); };

  twin.iface.get_buffer_type = [](ggml_backend_dev_t self) {
    return &backend_of(self->context).results;
  };
  twin.iface.supports_op = [](ggml_backend_dev_t self, const ggml_tensor* node) {
    return plug_in().listed.iface.supports_op(self, node) &&
           (node->op != GGML_OP_FLASH_ATTN_EXT ||
            backend_of(self->context).stage != Stage::scheduled);
  };
  // A new scheduler asks this of each of its back ends.
  twin.iface.supports_buft = [](ggml_backend_dev_t self, ggml_backend_buffer_type_t type) {
    if (Stage& now = backend_of(self->context).stage; now == Stage::alone) now = Stage::scheduled;
    return plug_in().listed.iface.supports_buft(self, type);
  };
  results.iface.alloc_buffer = [](ggml_backend_buffer_type_t type, std::size_t size) {
    backend_of(type->context).stage = Stage::running;
    return plug_in().weights.iface.alloc_buffer(type, size);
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
  };
  device.init_backend = [](ggml_backend_dev_t, const char*) { return &(new Backend)->backend; };
  device.get_buffer_type = [](ggml_backend_dev_t) { return &plug_in().weights; };
  device.supports_op = [](ggml_backend_dev_t, const ggml_tensor* node) {
    return is_view(*node) || Products::takes(*node) || Attention::takes(*node);
  };
  device.supports_buft = [](ggml_backend_dev_t, ggml_backend_buffer_type_t type) {
    return type == &plug_in().weights ||
           (type->iface.is_host != nullptr && type->iface.is_host(type));
  };
  return device;
}

void set_threads(ggml_backend_t backend, int threads) {
  backend_of(backend->context).operations.value().team = team_of(threads);
}

PlugIn::PlugIn() {
  registry.api_version = GGML_BACKEND_API_VERSION;
  registry.iface.get_name = [](ggml_backend_reg_t) { return kName; };
  registry.iface.get_device_count = [](ggml_backend_reg_t) -> std::size_t { return 1; };
  registry.iface.get_device = [](ggml_backend_reg_t, std::size_t) { return &plug_in().listed; };
  registry.iface.get_proc_address = [](ggml_backend_reg_t, const char* name) {
    return std::strcmp(name, "ggml_backend_set_n_threads") == 0
               ? reinterpret_cast<void*>(set_threads)
               : nullptr;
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
    return &cliffless::ggml::plug_in().registry;
  } catch (const std::exception& error) {
    cliffless::ggml::report("not loaded", error);
    return nullptr;
  }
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
