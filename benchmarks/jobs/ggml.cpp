// ggml's CPU back end, through the few entry points that have long kept their signatures. They are
// declared here so that this builds, and is linted, without ggml's headers.
#include <strings.h>

#include <cstddef>
#include <memory>

#include "job.hpp"

extern "C" {
struct GgmlInit {
  std::size_t bytes;
  void* memory;
  bool no_alloc;
};
void* ggml_init(GgmlInit params);
void ggml_free(void* context);
const char* ggml_type_name(int type);
void* ggml_new_tensor_2d(void* context, int type, std::int64_t columns, std::int64_t rows);
std::size_t ggml_nbytes(const void* tensor);
void* ggml_mul_mat(void* context, void* weights, void* x);
void* ggml_new_graph(void* context);
void ggml_build_forward_expand(void* graph, void* tensor);
void* ggml_backend_cpu_init();
void ggml_backend_cpu_set_n_threads(void* backend, int threads);
void* ggml_backend_get_device(void* backend);
void* ggml_backend_dev_backend_reg(void* device);
void* ggml_backend_reg_get_proc_address(void* registry, const char* name);
void* ggml_backend_alloc_ctx_tensors(void* context, void* backend);
void* ggml_backend_alloc_ctx_tensors_from_buft(void* context, void* buffer_type);
void* ggml_backend_get_default_buffer_type(void* backend);
bool ggml_backend_dev_supports_op(void* device, const void* op);
void ggml_backend_buffer_free(void* buffer);
void ggml_backend_tensor_set(void* tensor, const void* data, std::size_t offset, std::size_t bytes);
void ggml_backend_tensor_get(const void* tensor, void* data, std::size_t offset, std::size_t bytes);
int ggml_backend_graph_compute(void* backend, void* graph);
void ggml_log_set(void (*callback)(int, const char*, void*), void* data);
}

namespace {

using Owned = std::shared_ptr<void>;

int type_named(const char* name) {
  int type = 0;
  while (strcasecmp(ggml_type_name(type), name) != 0) ++type;
  return type;
}

}  // namespace

/// Weights go into a repacking buffer if one takes them, as llama.cpp loads them. C is written
/// once, here, for the check.
extern "C" Job* linear_job(const Product* p, int threads) {
  static void* const backend = ggml_backend_cpu_init();
  ggml_log_set([](int, const char*, void*) {}, nullptr);
  ggml_backend_cpu_set_n_threads(backend, threads);
  void* device = ggml_backend_get_device(backend);
  const auto extra_types = reinterpret_cast<void** (*)(void*)>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));

  for (void** extra = extra_types(device);; ++extra) {
    const Owned weights(ggml_init({1 << 16, nullptr, true}), ggml_free);
    const Owned others(ggml_init({1 << 20, nullptr, true}), ggml_free);
    void* w = ggml_new_tensor_2d(weights.get(), type_named(p->type), p->k, p->n);
    void* x = ggml_new_tensor_2d(others.get(), type_named("f32"), p->k, p->m);
    void* y = ggml_mul_mat(others.get(), w, x);
    void* place = *extra != nullptr ? *extra : ggml_backend_get_default_buffer_type(backend);
    const Owned w_memory(ggml_backend_alloc_ctx_tensors_from_buft(weights.get(), place),
                         ggml_backend_buffer_free);
    if (*extra != nullptr && !ggml_backend_dev_supports_op(device, y)) continue;
    void* graph = ggml_new_graph(others.get());
    ggml_build_forward_expand(graph, y);
    const Owned memory(ggml_backend_alloc_ctx_tensors(others.get(), backend),
                       ggml_backend_buffer_free);
    ggml_backend_tensor_set(w, p->b, 0, ggml_nbytes(w));
    ggml_backend_tensor_set(x, p->a, 0, ggml_nbytes(x));
    ggml_backend_graph_compute(backend, graph);
    ggml_backend_tensor_get(y, p->c, 0, ggml_nbytes(y));
    return new Job(
        [graph, weights, others, w_memory, memory] { ggml_backend_graph_compute(backend, graph); });
  }
}
