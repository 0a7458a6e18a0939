// The wheels' LU routines, which are only passed on. OpenBLAS gives part of their work to its own
// workers whatever callback is set, so it gets those workers back for all of it.
#include <algorithm>
#include <cliffless/export.hpp>

#include "host.hpp"
#include "shared_pool.hpp"

namespace cliffless::blas {
namespace {

/// OpenBLAS factors a matrix with fewer elements on one thread.
constexpr double kLeastThreadedLu = 10000;

template <class... Pointers>
int pass_on(const Entry& entry, double elements, Pointers... arguments) {
  const auto routine = reinterpret_cast<int (*)(Pointers...)>(find_in_host(entry));
  if (routine == nullptr) give_up(entry.symbol, "no library that is loaded has it");
  if (elements >= kLeastThreadedLu) withdraw_pool(entry.names);
  return routine(arguments...);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parts of names.
#define CLIFFLESS_LU(getrf, gesv, Int, type)                                                       \
  CLIFFLESS_API int getrf(const Int* m, const Int* n, void* a, const Int* lda, Int* pivots,        \
                          Int* info) {                                                             \
    static constinit Entry entry{#getrf, "getrf", false, {true, sizeof(Int) == 8}, DType::type};   \
    return pass_on(entry, static_cast<double>(*m) * static_cast<double>(*n), m, n, a, lda, pivots, \
                   info);                                                                          \
  }                                                                                                \
  CLIFFLESS_API int gesv(const Int* n, const Int* columns, void* a, const Int* lda, Int* pivots,   \
                         void* b, const Int* ldb, Int* info) {                                     \
    static constinit Entry entry{#gesv, "gesv", false, {true, sizeof(Int) == 8}, DType::type};     \
    return pass_on(entry, static_cast<double>(*n) * static_cast<double>(std::max(*n, *columns)),   \
                   n, columns, a, lda, pivots, b, ldb, info);                                      \
  }

#define CLIFFLESS_LU_OF(letter, type)                                             \
  CLIFFLESS_LU(scipy_##letter##getrf_, scipy_##letter##gesv_, std::int32_t, type) \
  CLIFFLESS_LU(scipy_##letter##getrf_64_, scipy_##letter##gesv_64_, std::int64_t, type)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
CLIFFLESS_LU_OF(s, f32)
CLIFFLESS_LU_OF(d, f64)
CLIFFLESS_LU_OF(c, c64)
CLIFFLESS_LU_OF(z, c128)
}

}  // namespace cliffless::blas
