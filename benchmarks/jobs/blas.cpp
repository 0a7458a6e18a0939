// Any CBLAS, by the path of its library.
#include <dlfcn.h>

#include <complex>
#include <cstdlib>
#include <memory>
#include <string>

#include "job.hpp"

namespace {

constexpr int kRowMajor = 101;
constexpr int kPlain = 111;
constexpr int kTransposed = 112;
constexpr int kPacked = 151;
constexpr int kMatrixB = 162;

/// Entry points in common use. The race tries each that applies, and keeps the fastest.
enum class Way { gemm, gemv, batch_call, parallel_loop, dot, packed };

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

/// A product of one row and one column. `stem` is the gemm's name without "gemm".
template <class T>
Job* dot_job(void* library, const std::string& stem, int k, const T* a, const T* b, T* c) {
  if constexpr (std::is_floating_point_v<T>) {
    using Dot = T (*)(int, const T*, int, const T*, int);
    const auto dot = reinterpret_cast<Dot>(dlsym(library, (stem + "dot").c_str()));
    return dot == nullptr ? nullptr : new Job([=] { *c = dot(k, a, 1, b, 1); });
  } else {
    using Dot = void (*)(int, const T*, int, const T*, int, T*);
    const auto dot = reinterpret_cast<Dot>(dlsym(library, (stem + "dotu_sub").c_str()));
    return dot == nullptr ? nullptr : new Job([=] { dot(k, a, 1, b, 1, c); });
  }
}

/// MKL's product with weights of shape (N, K) that are packed beforehand.
template <class T>
Job* packed_job(void* library, const std::string& name, int m, int n, int k, const T* a, const T* b,
                T* c) {
  using Size = std::size_t (*)(int, int, int, int);
  using Pack = void (*)(int, int, int, int, int, int, T, const T*, int, void*);
  using Compute =
      void (*)(int, int, int, int, int, int, const T*, int, const void*, int, T, T*, int);
  const auto size = reinterpret_cast<Size>(dlsym(library, (name + "_pack_get_size").c_str()));
  const auto pack = reinterpret_cast<Pack>(dlsym(library, (name + "_pack").c_str()));
  const auto compute = reinterpret_cast<Compute>(dlsym(library, (name + "_compute").c_str()));
  if (size == nullptr || pack == nullptr || compute == nullptr) return nullptr;
  const std::size_t bytes = (size(kMatrixB, m, n, k) + 63) / 64 * 64;
  const std::shared_ptr<void> packed(std::aligned_alloc(64, bytes), std::free);
  pack(kRowMajor, kMatrixB, kTransposed, m, n, k, 1, b, k, packed.get());
  return new Job(
      [=] { compute(kRowMajor, kPlain, kPacked, m, n, k, a, k, packed.get(), k, 0, c, n); });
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

  if constexpr (std::is_same_v<In, Out>) {
    if (way == Way::dot && m == 1 && n == 1 && batch == 1 && name.ends_with("gemm"))
      return dot_job(library, name.substr(0, name.size() - 4), k, a, b, c);
  }
  if constexpr (std::is_floating_point_v<In>) {
    if (way == Way::packed) return packed_job(library, name, m, n, k, a, b, c);
  }
  if (way == Way::dot || way == Way::packed) return nullptr;
  if (way == Way::gemv) {
    using Gemv =
        void (*)(int, int, int, int, Scalar, const In*, int, const In*, int, Scalar, Out*, int);
    if ((m != 1 && n != 1) || batch != 1 || !name.ends_with("gemm")) return nullptr;
    const auto gemv =
        reinterpret_cast<Gemv>(dlsym(library, (name.substr(0, name.size() - 1) + 'v').c_str()));
    if (gemv == nullptr) return nullptr;
    if (m != 1)
      return new Job([=] { gemv(kRowMajor, kPlain, m, k, alpha, a, k, b, 1, beta, c, 1); });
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
