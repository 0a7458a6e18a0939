// AMX: eight tile registers of 16 rows of 64 bytes, and `tdpbf16ps` on them.
#pragma once

#include "cpu/simd/avx512_bf16.hpp"
#include "cpu/simd/avx512_bytes.hpp"
#include "platform/isa.hpp"

#if defined(CLIFFLESS_AMX_EMULATION)
#include CLIFFLESS_AMX_EMULATION
#endif

namespace cliffless::cpu::amx {

struct Layer : avx512::LayerWithBytes {
  /// Words whose halves are the high halves of two others.
  CLIFFLESS_INLINE static U32 high_halves(U32 high, U32 low) {
    constexpr U32 kMoved = U32{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} * 0x101 + 0x0302;
    return U32(
        _mm512_mask_shuffle_epi8(__m512i(high), 0x3333333333333333, __m512i(low), __m512i(kMoved)));
  }
};

struct Elements : avx512::ElementsWithBf16 {};

#if defined(CLIFFLESS_AMX_EMULATION)
using Tiles = emulation::Tiles;
#else
/// In assembly, since g++ 12's intrinsics do not say that they touch memory. Strides are in bytes.
struct Tiles {
  CLIFFLESS_INLINE static bool request() { return request_tile_registers(); }
  CLIFFLESS_INLINE static void configure(const void* config) {
    asm volatile("ldtilecfg (%0)" : : "r"(config) : "memory");
  }
  template <class Config>
  CLIFFLESS_INLINE static void read_configuration(Config& config) {
    asm volatile("sttilecfg %0" : "=m"(config));
  }
  CLIFFLESS_INLINE static void release() { asm volatile("tilerelease"); }

  template <int kTile>
  CLIFFLESS_INLINE static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  /// kOnce hints that L1 need not keep it.
  template <int kTile, bool kOnce = false>
  CLIFFLESS_INLINE static void load(const void* from, Index stride) {
    if constexpr (kOnce) {
      asm volatile("tileloaddt1 (%0,%1), %%tmm%c2"
                   :
                   : "r"(from), "r"(stride), "i"(kTile)
                   : "memory");
    } else {
      asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
    }
  }
  template <int kTile>
  CLIFFLESS_INLINE static void store(void* to, Index stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kSums, int kA, int kB>
  CLIFFLESS_INLINE static void dot() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
  }
};
#endif

}  // namespace cliffless::cpu::amx
