#include <omp.h>

#include <dnnl.hpp>
#include <utility>

#include "job.hpp"

namespace {

using dnnl::memory;

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
dnnl::stream stream(engine);

/// Undefined for those that not every version has.
memory::data_type type_named(std::string_view name) {
  using enum memory::data_type;
  return name == "bf16" ? bf16 : name == "f16" ? f16 : name == "f32" ? f32 : undef;
}

Job* job_of(const dnnl::primitive& primitive, const std::unordered_map<int, memory>& arguments,
            int threads) {
  return new Job([=] {
    omp_set_num_threads(threads);
    primitive.execute(stream, arguments);
    stream.wait();
  });
}

/// The primitive is made beforehand, and not timed; so is the copy of B in the layout that it likes
/// best, if it `reorders`. Null if oneDNN has none for this CPU.
Job* product_job(const Product* p, int threads, bool reorders) try {
  omp_set_num_threads(threads);
  const memory::data_type type = type_named(p->type);
  if (type == memory::data_type::undef) return nullptr;
  const auto layout = [&](std::int64_t rows, std::int64_t cols, bool transposed) {
    using enum memory::format_tag;
    if (p->batch == 1) return memory::desc({rows, cols}, type, transposed ? ba : ab);
    return memory::desc({p->batch, rows, cols}, type, transposed ? acb : abc);
  };
  const memory::desc a = layout(p->m, p->k, false);
  const memory::desc b = layout(p->k, p->n, p->b_transposed != 0);
  const memory::desc c = layout(p->m, p->n, false);
  const memory::desc wanted =
      reorders ? memory::desc({p->k, p->n}, type, memory::format_tag::any) : b;
#if DNNL_VERSION_MAJOR < 3
  const dnnl::matmul::primitive_desc chosen({a, wanted, c}, engine);
#else
  const dnnl::matmul::primitive_desc chosen(engine, a, wanted, c);
#endif
  memory weights(b, engine, p->b);
  if (reorders) {
    memory given = std::exchange(weights, memory(chosen.weights_desc(), engine));
    dnnl::reorder(given, weights).execute(stream, given, weights);
    stream.wait();
  }
  const std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, {a, engine, p->a}},
                                                     {DNNL_ARG_WEIGHTS, weights},
                                                     {DNNL_ARG_DST, {c, engine, p->c}}};
  return job_of(dnnl::matmul(chosen), arguments, threads);
} catch (const dnnl::error&) {
  return nullptr;
}

}  // namespace

extern "C" Job* matmul_job(const Product* p, int threads) { return product_job(p, threads, false); }
extern "C" Job* linear_job(const Product* p, int threads) { return product_job(p, threads, true); }

extern "C" Job* pass_job(const Tensors* t, int threads) try {
  omp_set_num_threads(threads);
  const auto dims = [&](const std::int64_t* numbers) {
    return memory::dims(numbers, numbers + t->rank);
  };
  const memory::desc x(dims(t->shape), type_named(t->x_type), dims(t->x_strides));
  const memory::desc y(dims(t->shape), type_named(t->y_type), dims(t->y_strides));
  const std::unordered_map<int, memory> arguments = {{DNNL_ARG_SRC, {x, engine, t->x}},
                                                     {DNNL_ARG_DST, {y, engine, t->y}}};
  if (t->axis < 0) return job_of(dnnl::reorder({engine, x, engine, y}), arguments, threads);
  const auto axis = static_cast<int>(t->axis);
  const auto kind = dnnl::prop_kind::forward_inference;
#if DNNL_VERSION_MAJOR < 3
  const dnnl::softmax_forward::primitive_desc softmax({kind, x, axis}, engine);
#else
  const dnnl::softmax_forward::primitive_desc softmax(
      engine, kind, dnnl::algorithm::softmax_accurate, x, y, axis);
#endif
  return job_of(dnnl::softmax_forward(softmax), arguments, threads);
} catch (const dnnl::error&) {
  return nullptr;
}
