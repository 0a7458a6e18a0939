#include <cliffless/cliffless.hpp>

#include "job.hpp"

namespace {

cliffless::DType dtype_named(std::string_view name) {
  using enum cliffless::DType;
  return name == "f64" ? f64 : name == "f16" ? f16 : name == "bf16" ? bf16 : f32;
}

}  // namespace

extern "C" Job* matmul_job(const Product* p) {
  const auto view = [&](void* data, std::int64_t rows, std::int64_t cols) {
    using cliffless::Dims;
    return cliffless::MutableView(data, dtype_named(p->type),
                                  p->batch > 1 ? Dims{p->batch, rows, cols} : Dims{rows, cols});
  };
  const cliffless::View a = view(p->a, p->m, p->k);
  const cliffless::View b =
      p->b_transposed != 0 ? view(p->b, p->n, p->k).transposed() : view(p->b, p->k, p->n);
  return new Job([a, b, c = view(p->c, p->m, p->n)] { cliffless::matmul(a, b, c); });
}
