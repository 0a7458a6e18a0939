// The machine's two ceilings, measured without any of cliffless's code.
#include <omp.h>

#include "job.hpp"

namespace {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif
using Vector [[gnu::vector_size(kBytes), gnu::aligned(4)]] = float;

volatile float sink = 0;

}  // namespace

/// `flops` of f32 FMAs that wait for nothing.
extern "C" Job* fma_job(std::int64_t flops) {
  return new Job([=] {
#pragma omp parallel
    {
      constexpr int kChains = kBytes == 32 ? 12 : 24;
      const Vector x = Vector{} + sink + 0.5F;
      Vector chains[kChains];
      for (int i = 0; i < kChains; ++i) chains[i] = x + static_cast<float>(i);
      for (std::int64_t left = flops / omp_get_num_threads(); left > 0;
           left -= kChains * kBytes / 2) {
#pragma GCC unroll 24
        for (Vector& chain : chains) chain = chain * x + x;
      }
#pragma GCC unroll 24
      for (const Vector& chain : chains) sink = chain[0] * 0;
    }
  });
}

/// Reads the bytes once, four streams a thread.
extern "C" Job* read_job(const void* data, std::int64_t bytes) {
  return new Job([=] {
#pragma omp parallel
    {
      constexpr int kStreams = 4;
      const std::int64_t length = bytes / kBytes / kStreams / omp_get_num_threads();
      const Vector* mine =
          static_cast<const Vector*>(data) + length * kStreams * omp_get_thread_num();
      Vector sums[kStreams] = {};
      for (std::int64_t i = 0; i < length; ++i) {
        for (int s = 0; s < kStreams; ++s) sums[s] += mine[s * length + i];
      }
      sink = (sums[0] + sums[1] + sums[2] + sums[3])[0] * 0;
    }
  });
}
