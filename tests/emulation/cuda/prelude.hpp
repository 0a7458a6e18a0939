// What NVRTC has built in, and kernels/instructions.cu, for a host compiler.
#pragma once

#include "threads.hpp"

using size_t = unsigned long;

#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("shared_memory")))
#define threadIdx emulated::thread_index
#define blockIdx emulated::block_index
#define __syncthreads emulated::barrier
#define ldexpf __builtin_ldexpf

inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, int bits) {
  return emulated::exchange(mask, value, threadIdx.x % 32 ^ bits);
}

inline unsigned __shfl_sync(unsigned mask, unsigned value, int lane, int width) {
  return emulated::exchange(mask, value, threadIdx.x % 32 / width * width + lane % width);
}

/// A nibble's top bit is promised nothing.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  if ((selector & 0x8888) != 0) __builtin_trap();
  const unsigned long bytes = static_cast<unsigned long>(high) << 32 | low;
  const auto taken = [&](int i) -> unsigned {
    return (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  };
  return taken(0) | taken(1) | taken(2) | taken(3);
}

inline int __dp4a(int a, int b, int sum) {
  for (int bit = 0; bit < 32; bit += 8)
    sum += static_cast<signed char>(a >> bit) * static_cast<signed char>(b >> bit);
  return sum;
}

inline int atomicAdd(int* sum, int more) { return (*sum += more) - more; }

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}
inline float fmin(float a, float b) { return __builtin_fminf(a, b); }
inline float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
inline float fabs(float x) { return __builtin_fabsf(x); }
inline float log1p(float x) { return __builtin_log1pf(x); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float exp(float x) { return __builtin_expf(x); }
inline float erfc(float x) { return __builtin_erfcf(x); }
inline float tanh(float x) { return __builtin_tanhf(x); }
extern "C" double exp(double x);
extern "C" double erfc(double x);
extern "C" double fmin(double a, double b);
extern "C" double fmax(double a, double b);
extern "C" double fabs(double x);
extern "C" double log1p(double x);
extern "C" double fma(double a, double b, double c);

inline float widen_half(unsigned short bits) { return emulated::widen(bits, false); }
inline unsigned short round_to_half(float x) { return emulated::narrow(x, false); }
inline float rough_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }
inline float rough_reciprocal(float x) { return 1 / x; }
using emulated::finish_copies;
using emulated::start_copy;

template <bool kIsBf16>
unsigned fma_pairs_in(unsigned a, unsigned b, unsigned c) {
  const auto half = [&](int bit) -> unsigned {
    const auto of = [&](unsigned pair) { return emulated::widen(pair >> bit, kIsBf16); };
    return emulated::narrow(fma(of(a), of(b), of(c)), kIsBf16);
  };
  return half(0) | half(16) << 16;
}
#define fma_pairs_f16 fma_pairs_in<false>

inline void mma_8_f16(float* c, unsigned a0, unsigned a1, unsigned b0) {
  const unsigned a[] = {a0, a1};
  emulated::multiply(c, a, &b0, 1, false);
}

#if ARCHITECTURE >= 80
#define fma_pairs_bf16 fma_pairs_in<true>
inline void mma_16_f16(float* c, const unsigned* a, const unsigned* b) {
  emulated::multiply(c, a, b, 2, false);
}
inline void mma_16_bf16(float* c, const unsigned* a, const unsigned* b) {
  emulated::multiply(c, a, b, 2, true);
}
inline unsigned round_pair_f16(float low, float high) {
  return emulated::narrow(low, false) | emulated::narrow(high, false) << 16;
}
inline unsigned round_pair_bf16(float low, float high) {
  return emulated::narrow(low, true) | emulated::narrow(high, true) << 16;
}
#endif

namespace emulated {

extern "C" char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern "C" char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

template <auto kFunction, class Memory, class Call>
constexpr Kernel kernel_of(void (* /*function*/)(Memory, Memory, Memory, Memory, Memory, Memory,
                                                 Memory, Memory, Call),
                           int threads) {
  Kernel kernel{threads,
                {},
                [](void* const* x) {
                  const auto at = [&](int i) { return *static_cast<Memory*>(x[i]); };
                  kFunction(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7),
                            *static_cast<Call*>(x[8]));
                },
                __start_shared_memory,
                __stop_shared_memory};
  for (int i = 0; i < kParameters; ++i)
    kernel.sizes[i] = i + 1 < kParameters ? sizeof(Memory) : sizeof(Call);
  return kernel;
}

}  // namespace emulated
