// Any CBLAS, by the path of its library.
#include <dlfcn.h>

#include <complex>
#include <string>

#include "job.hpp"

namespace {

constexpr int kRowMajor = 101;
constexpr int kPlain = 111;
constexpr int kTransposed = 112;

/// Entry points in common use. The race tries each that applies, and keeps the fastest.
enum class Way { gemm, gemv, batch_call, parallel_loop };

/// Real scalars go by value, and complex ones by address.
template <class T, int kValue>
auto scalar() {
  static constexpr T kHeld = kValue;
  if constexpr (std::is_floating_point_v<T>) {
    return kHeld;
  } else {
    return &kHeld;
  }
}

template <class In, class Out>
Job* job_for(void* library, const std::string& name, const Product& p, Way way) {
  const auto m = static_cast<int>(p.m);
  const auto n = static_cast<int>(p.n);
  const auto k = static_cast<int>(p.k);
  const auto batch = static_cast<int>(p.batch);
  const bool transposed = p.b_transposed != 0;
  const int b_order = transposed ? kTransposed : kPlain;
  const int ldb = transposed ? k : n;
  const auto* a = static_cast<const In*>(p.a);
  const auto* b = static_cast<const In*>(p.b);
  auto* c = static_cast<Out*>(p.c);
  using Scalar = decltype(scalar<Out, 0>());
  const Scalar alpha = scalar<Out, 1>();
  const Scalar beta = scalar<Out, 0>();

  if (way == Way::gemv) {
    using Gemv =
        void (*)(int, int, int, int, Scalar, const In*, int, const In*, int, Scalar, Out*, int);
    if (m != 1 || batch != 1 || !name.ends_with("gemm")) return nullptr;
    const auto gemv =
        reinterpret_cast<Gemv>(dlsym(library, (name.substr(0, name.size() - 1) + 'v').c_str()));
    if (gemv == nullptr) return nullptr;
    return new Job([=] {
      gemv(kRowMajor, transposed ? kPlain : kTransposed, transposed ? n : k, ldb, alpha, b, ldb, a,
           1, beta, c, 1);
    });
  }
  if (way != Way::gemm && batch == 1) return nullptr;
  if (way == Way::batch_call) {
    using Batch = void (*)(int, int, int, int, int, int, Scalar, const In*, int, int, const In*,
                           int, int, Scalar, Out*, int, int, int);
    const auto all = reinterpret_cast<Batch>(dlsym(library, (name + "_batch_strided").c_str()));
    if (all == nullptr) return nullptr;
    return new Job([=] {
      all(kRowMajor, kPlain, b_order, m, n, k, alpha, a, k, m * k, b, ldb, k * n, beta, c, n, m * n,
          batch);
    });
  }
  using Gemm = void (*)(int, int, int, int, int, int, Scalar, const In*, int, const In*, int,
                        Scalar, Out*, int);
  const auto gemm = reinterpret_cast<Gemm>(dlsym(library, name.c_str()));
  if (gemm == nullptr) return nullptr;
  const auto one = [=](std::int64_t i) {
    gemm(kRowMajor, kPlain, b_order, m, n, k, alpha, a + i * m * k, k, b + i * k * n, ldb, beta,
         c + i * m * n, n);
  };
  if (way == Way::parallel_loop) {
    return new Job([=] {
#pragma omp parallel for
      for (int i = 0; i < batch; ++i) one(i);
    });
  }
  return new Job([=] {
    for (int i = 0; i < batch; ++i) one(i);
  });
}

}  // namespace

/// `name` is the gemm's. With 16-bit operands, C is f32.
extern "C" Job* matmul_job(const Product* p, const char* path, const char* name, int way) {
  void* library = dlopen(path, RTLD_NOW);
  const std::string_view type = p->type;
  using C64 = std::complex<float>;
  using C128 = std::complex<double>;
  if (type == "c64") return job_for<C64, C64>(library, name, *p, static_cast<Way>(way));
  if (type == "c128") return job_for<C128, C128>(library, name, *p, static_cast<Way>(way));
  if (type == "f64") return job_for<double, double>(library, name, *p, static_cast<Way>(way));
  if (type == "f32") return job_for<float, float>(library, name, *p, static_cast<Way>(way));
  return job_for<std::uint16_t, float>(library, name, *p, static_cast<Way>(way));
}
