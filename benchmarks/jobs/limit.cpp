// The machine's ceilings, measured without any of cliffless's code.
#include <omp.h>
#if defined(__AVX__)
#include <immintrin.h>
#endif
#include <sys/syscall.h>
#include <unistd.h>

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
using Bits [[gnu::vector_size(kBytes)]] = int;

volatile float sink = 0;

void stream(Vector* to, Vector v) {
#if defined(__AVX512F__)
  _mm512_stream_ps(reinterpret_cast<float*>(to), v);
#elif defined(__AVX__)
  _mm256_stream_ps(reinterpret_cast<float*>(to), v);
#else
  *to = v;
#endif
}

/// Each step reads kIn vectors and writes kOut, in each of four streams. Their length is odd, which
/// keeps them out of each other's cache sets.
template <int kIn, int kOut>
void copy(const Tensors& t, bool streams) {
  constexpr int kStreams = 4;
  const std::int64_t steps =
      (t.x_bytes / kBytes / kIn / kStreams / omp_get_num_threads() - 8) / 16 * 16 + 7;
  const std::int64_t first = steps * kStreams * omp_get_thread_num();
  const auto* x = static_cast<const Vector*>(t.x);
  auto* y = static_cast<Vector*>(t.y);
  for (std::int64_t i = first; i < first + steps; ++i) {
    for (std::int64_t step = i; step < i + kStreams * steps; step += steps) {
      for (int j = 0; j < kIn; j += 64 / kBytes)
        __builtin_prefetch(x + step * kIn + j + 512 / kBytes);
      Bits bits = Bits(x[step * kIn]);
      for (int j = 1; j < kIn; ++j) bits ^= Bits(x[step * kIn + j]);
      const auto v = Vector(bits);
      for (int j = 0; j < kOut; ++j)
        streams ? stream(y + step * kOut + j, v) : void(y[step * kOut + j] = v);
    }
  }
}

/// The shorter side moves two whole lines a step.
template <int kRatio = 8>
void copy_in_ratio(const Tensors& t, bool streams) {
  constexpr int kLine = 128 / kBytes;
  if (t.x_bytes == kRatio * t.y_bytes) return copy<kRatio * kLine, kLine>(t, streams);
  if (t.y_bytes == kRatio * t.x_bytes) return copy<kLine, kRatio * kLine>(t, streams);
  if constexpr (kRatio > 1) copy_in_ratio<kRatio / 2>(t, streams);
}

/// As many steps as would be `flops` in FMAs, which wait for nothing.
template <class Step>
Job* arithmetic_job(std::int64_t flops, Step step) {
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
        for (Vector& chain : chains) chain = step(chain, x);
      }
#pragma GCC unroll 24
      for (const Vector& chain : chains) sink = chain[0] * 0;
    }
  });
}

#if defined(__AMX_BF16__)
Job* tile_job(std::int64_t flops) {
  return new Job([=] {
#pragma omp parallel
    {
      // Palette 1, and eight tiles of 16 rows of 64 bytes.
      static constexpr std::uint64_t kConfig[8] = {1, 0, 0x0040004000400040, 0x0040004000400040,
                                                   0, 0, 0x1010101010101010};
      _tile_loadconfig(kConfig);
      for (std::int64_t left = flops / omp_get_num_threads(); left > 0; left -= 4 * 16384) {
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
      }
      _tile_release();
    }
  });
}
#endif

}  // namespace

/// `flops` of f32 FMAs.
extern "C" Job* fma_job(std::int64_t flops) {
  return arithmetic_job(flops, [](Vector sum, Vector x) { return sum * x + x; });
}

/// `flops` of AMX's `tdpbf16ps`, or else of `vdpbf16ps`, which has twice as many as an FMA. Null if
/// the CPU has neither.
extern "C" Job* bf16_dot_job([[maybe_unused]] std::int64_t flops) {
#if defined(__AMX_BF16__)
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  if (syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) return tile_job(flops);
#endif
#if defined(__AVX512BF16__)
  return arithmetic_job(flops / 2, [](Vector sum, Vector x) {
    return Vector(_mm512_dpbf16_ps(sum, __m512bh(x), __m512bh(x)));
  });
#else
  return nullptr;
#endif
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

/// Reads all of x and writes all of y, which start on cache lines, with no arithmetic to speak of.
extern "C" Job* pass_job(const Tensors* tensors, int threads, bool streams) {
  return new Job([=, t = *tensors] {
#pragma omp parallel num_threads(threads)
    copy_in_ratio(t, streams);
  });
}
