#include <omp.h>

#include <dnnl.hpp>

#include "job.hpp"

/// The primitive is made beforehand, and not timed. Null if oneDNN has none for this CPU.
extern "C" Job* matmul_job(const Product* p, int threads) try {
  using dnnl::memory;
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  static dnnl::stream stream(engine);
  omp_set_num_threads(threads);
  const std::string_view name = p->type;
  if (name == "f64") return nullptr;
  const auto type = name == "bf16"  ? memory::data_type::bf16
                    : name == "f16" ? memory::data_type::f16
                                    : memory::data_type::f32;
  const auto layout = [&](std::int64_t rows, std::int64_t cols, bool transposed) {
    using enum memory::format_tag;
    if (p->batch == 1) return memory::desc({rows, cols}, type, transposed ? ba : ab);
    return memory::desc({p->batch, rows, cols}, type, transposed ? acb : abc);
  };
  const memory::desc a = layout(p->m, p->k, false);
  const memory::desc b = layout(p->k, p->n, p->b_transposed != 0);
  const memory::desc c = layout(p->m, p->n, false);
#if DNNL_VERSION_MAJOR < 3
  const dnnl::matmul matmul(dnnl::matmul::primitive_desc({a, b, c}, engine));
#else
  const dnnl::matmul matmul(dnnl::matmul::primitive_desc(engine, a, b, c));
#endif
  const std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, {a, engine, p->a}},
                                                     {DNNL_ARG_WEIGHTS, {b, engine, p->b}},
                                                     {DNNL_ARG_DST, {c, engine, p->c}}};
  return new Job([=] {
    omp_set_num_threads(threads);
    matmul.execute(stream, arguments);
    stream.wait();
  });
} catch (const dnnl::error&) {
  return nullptr;
}
