#include <cliffless/cliffless.hpp>

#include "job.hpp"
#include "types.hpp"

namespace {

cliffless::Options options_for(bool relaxed, int threads) {
  using cliffless::Accuracy;
  return {.accuracy = relaxed ? Accuracy::relaxed : Accuracy::strict, .threads = threads};
}

cliffless::View weights_of(const Product& p) { return {p.b, dtype_named(p.type), {p.n, p.k}}; }

/// Quantized weights go with f32 activations.
template <class Weights>
Job* linear_on(const Weights& w, const Product& p, const cliffless::Options& options) {
  using namespace cliffless;
  const DType weights = dtype_named(p.type);
  const DType activations = is_quantized(weights) ? DType::f32 : weights;
  const View x(p.a, activations, {p.m, p.k});
  const MutableView y(p.c, activations, {p.m, p.n});
  return new Job([=] { linear(x, w, y, {}, options); });
}

}  // namespace

/// Here and below, 0 threads are the default number.
extern "C" Job* matmul_job(const Product* p, bool relaxed, int threads) {
  const auto view = [&](void* data, std::int64_t rows, std::int64_t cols) {
    using cliffless::Dims;
    return cliffless::MutableView(data, dtype_named(p->type),
                                  p->batch > 1 ? Dims{p->batch, rows, cols} : Dims{rows, cols});
  };
  const cliffless::View a = view(p->a, p->m, p->k);
  const cliffless::View b =
      p->b_transposed != 0 ? view(p->b, p->n, p->k).transposed() : view(p->b, p->k, p->n);
  const cliffless::Options options = options_for(relaxed, threads);
  return new Job(
      [a, b, options, c = view(p->c, p->m, p->n)] { cliffless::matmul(a, b, c, options); });
}

/// B holds weights, which are packed beforehand.
extern "C" Job* linear_job(const Product* p, bool relaxed, int threads) {
  return linear_on(cliffless::pack(weights_of(*p)), *p, options_for(relaxed, threads));
}

extern "C" Job* unpacked_linear_job(const Product* p, bool relaxed, int threads) {
  return linear_on(weights_of(*p), *p, options_for(relaxed, threads));
}

extern "C" Job* pack_job(const Product* p) {
  const cliffless::QuantizedMatrix w(p->b, dtype_named(p->type), {p->n, p->k});
  return new Job([=] { cliffless::pack(w, {.threads = 1}); });
}

extern "C" Job* pass_job(const Tensors* t, int threads) {
  using namespace cliffless;
  const auto dims = [&](const std::int64_t* numbers) {
    Dims result;
    while (result.size() < t->rank) result.push_back(numbers[result.size()]);
    return result;
  };
  const View x(t->x, dtype_named(t->x_type), dims(t->shape), dims(t->x_strides));
  const MutableView y(t->y, dtype_named(t->y_type), dims(t->shape), dims(t->y_strides));
  if (t->axis < 0) return new Job([=] { convert(x, y, {.threads = threads}); });
  return new Job(
      [=, axis = static_cast<int>(t->axis)] { softmax(x, y, axis, {.threads = threads}); });
}

extern "C" Job* attention_job(const AttentionOperands* a) {
  using namespace cliffless;
  const DType type = dtype_named(a->type);
  const Dims heads{a->batch, a->heads, a->queries, a->depth};
  const Dims groups{a->batch, a->groups, a->keys, a->depth};
  return new Job(
      [q = View(a->q, type, heads), k = View(a->k, type, groups), v = View(a->v, type, groups),
       y = MutableView(a->y, type, heads), settings = AttentionSettings{.causal = a->causal != 0},
       options = options_for(a->relaxed != 0, 0)] { attention(q, k, v, y, settings, options); });
}
