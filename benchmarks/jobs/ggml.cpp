// ggml's CPU back end, through the few entry points that have long kept their signatures. They are
// declared here so that this builds, and is linted, without ggml's headers.
#include <strings.h>

#include <cstddef>
#include <memory>
#include <vector>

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
void* ggml_backend_alloc_ctx_tensors_from_buft(void* context, void* buffer_type);
void* ggml_backend_cpu_buffer_from_ptr(void* data, std::size_t bytes);
int ggml_backend_tensor_alloc(void* buffer, void* tensor, void* data);
bool ggml_backend_dev_supports_op(void* device, const void* op);
void ggml_backend_buffer_free(void* buffer);
void ggml_backend_tensor_set(void* tensor, const void* data, std::size_t offset, std::size_t bytes);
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

/// Makes `data` the tensor's memory. A buffer must be aligned, but a tensor in it need not be.
Owned borrow(void* tensor, void* data) {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(data) % 64;
  void* buffer = ggml_backend_cpu_buffer_from_ptr(static_cast<char*>(data) - offset,
                                                  offset + ggml_nbytes(tensor));
  ggml_backend_tensor_alloc(buffer, tensor, data);
  return {buffer, ggml_backend_buffer_free};
}

/// The weights are copied into a buffer of that type, or without one are read where they lie. Null
/// if the buffer does not take them.
Job* job_in(void* buffer_type, void* backend, const Product& p) {
  const Owned weights(ggml_init({1 << 16, nullptr, true}), ggml_free);
  const Owned others(ggml_init({1 << 20, nullptr, true}), ggml_free);
  void* w = ggml_new_tensor_2d(weights.get(), type_named(p.type), p.k, p.n);
  void* x = ggml_new_tensor_2d(others.get(), type_named("f32"), p.k, p.m);
  void* y = ggml_mul_mat(others.get(), w, x);
  std::vector<Owned> buffers = {borrow(x, p.a), borrow(y, p.c)};
  if (buffer_type == nullptr) {
    buffers.push_back(borrow(w, p.b));
  } else {
    buffers.emplace_back(ggml_backend_alloc_ctx_tensors_from_buft(weights.get(), buffer_type),
                         ggml_backend_buffer_free);
    if (!ggml_backend_dev_supports_op(ggml_backend_get_device(backend), y)) return nullptr;
    ggml_backend_tensor_set(w, p.b, 0, ggml_nbytes(w));
  }
  void* graph = ggml_new_graph(others.get());
  ggml_build_forward_expand(graph, y);
  return new Job(
      [backend, graph, weights, others, buffers] { ggml_backend_graph_compute(backend, graph); });
}

}  // namespace

/// If it `repacks`, the weights go into the first repacking buffer that takes them, as llama.cpp
/// loads them, and the job is null if none does.
extern "C" Job* linear_job(const Product* p, int threads, bool repacks) {
  static void* const backend = ggml_backend_cpu_init();
  ggml_log_set([](int, const char*, void*) {}, nullptr);
  ggml_backend_cpu_set_n_threads(backend, threads);
  if (!repacks) return job_in(nullptr, backend, *p);
  void* device = ggml_backend_get_device(backend);
  const auto extra_types = reinterpret_cast<void** (*)(void*)>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts"));
  for (void** extra = extra_types(device); *extra != nullptr; ++extra) {
    if (Job* job = job_in(*extra, backend, *p)) return job;
  }
  return nullptr;
}
