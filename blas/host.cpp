// Products that the BLAS behind this one does faster.
#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <utility>

#include "platform/amx.hpp"
#include "routines.hpp"

namespace cliffless::blas {
namespace {

/// Always through the Fortran routine: a host's CBLAS may call that, and so come back here.
template <class Int>
bool call_sbgemm(const char* symbol, const Gemm& call) {
  using Routine = void (*)(const char*, const char*, const Int*, const Int*, const Int*,
                           const float*, const void*, const Int*, const void*, const Int*,
                           const float*, void*, const Int*, std::size_t, std::size_t);
  static const auto routine =
      defers_to_amx() ? reinterpret_cast<Routine>(dlsym(RTLD_NEXT, symbol)) : nullptr;
  if (routine == nullptr) return false;
  Gemm g = call;
  if (g.layout == kRowMajor) {
    std::swap(g.op_a, g.op_b);
    std::swap(g.m, g.n);
    std::swap(g.a, g.b);
  }
  const auto letter = [](int op) { return op == kPlain || op == kConjugate ? "N" : "T"; };
  const auto [m, n, k, lda, ldb, ldc] = std::array{
      Int(g.m), Int(g.n), Int(g.k), Int(g.a.leading), Int(g.b.leading), Int(g.c.leading)};
  const auto alpha = static_cast<float>(g.alpha.real());
  const auto beta = static_cast<float>(g.beta.real());
  routine(letter(g.op_a), letter(g.op_b), &m, &n, &k, &alpha, g.a.data, &lda, g.b.data, &ldb, &beta,
          const_cast<void*>(g.c.data), &ldc, 1, 1);
  return true;
}

}  // namespace

bool host_takes(const Entry& entry, const Gemm& call) {
  return entry.wide ? call_sbgemm<std::int64_t>("sbgemm_64_", call)
                    : call_sbgemm<std::int32_t>("sbgemm_", call);
}

}  // namespace cliffless::blas
