// Who computes a call, the host or cliffless, and on how many threads.
#pragma once

#include "routines.hpp"

namespace cliffless::blas {

/// About the fewest multiplications that repay a second thread.
inline constexpr double kLeastForThreads = 1 << 17;

struct Work {
  enum class Kind : std::uint8_t { gemm, gemv, syrk };
  Kind kind;
  Index m;
  Index n;
  Index k;

  /// Of one product.
  double multiplications() const {
    return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
  }
};

inline Work work_of(const Gemm& g) { return {Work::Kind::gemm, g.m, g.n, g.k}; }
inline Work work_of(const Gemv& g) { return {Work::Kind::gemv, g.m, 1, g.n}; }
inline Work work_of(const Syrk& s) { return {Work::Kind::syrk, s.n, s.n, s.k}; }

/// The host's function if the call is to be passed back to it, and otherwise null. `caller` is the
/// call's return address. The same call always gets the same answer, and so the same bits.
void* passed_back(const Entry& entry, const Work& work, const void* caller) noexcept;

/// The most threads for a call that cliffless computes, or 0 for the library's default. Before the
/// pool is woken for it, the wheels' OpenBLAS is moved onto that pool.
int threads_for(const Entry& entry, double multiplications) noexcept;

}  // namespace cliffless::blas
