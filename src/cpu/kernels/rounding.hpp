// Vectors of f32 to and from the narrower types, in integer arithmetic. core/scalar.hpp has the
// same for single 16-bit values.
#pragma once

#include <type_traits>

#include "cpu/kernels/tile.hpp"

namespace cliffless::cpu {

template <class E>
struct Rounding {
  using F32 = typename E::F32;
  using U32 = typename E::U32;
  using I32 = typename E::I32;

  /// Whether the layer has an instruction that rounds all but subnormals to bf16.
  static constexpr bool kHasBf16 = requires { E::round_normals; };

  /// Two vectors. Unless kHasBf16, their NaNs are quiet, as arithmetic leaves them. A layer may
  /// have a faster way.
  CLIFFLESS_INLINE static U32 to_bf16(F32 a, F32 b) {
    if constexpr (kHasBf16) {
      if (!E::has_subnormal(a, b)) [[likely]]
        return E::round_normals(a, b);
      a = quiet(a);
      b = quiet(b);
    }
    if constexpr (requires { E::pack_bf16(a, b); }) {
      return E::pack_bf16(a, b);
    } else {
      const auto rounded = [](F32 v) CLIFFLESS_LAMBDA {
        const auto bits = U32(v);
        return (bits + (v == v ? 0x7FFFU + (bits >> 16 & 1U) : U32{})) >> 16;
      };
      return E::pack_halves(rounded(a), rounded(b));
    }
  }

  /// Adding -0 changes nothing but a signalling NaN. The compiler must not see that it is -0.
  CLIFFLESS_INLINE static F32 quiet(F32 v) { return v + F32(U32{} + opaque(0x80000000U)); }

  /// Keeps 13 bits, the last of them set if anything was lost. That is exact in f32 wherever it
  /// matters, and rounds to any narrower type as the original would.
  CLIFFLESS_INLINE static typename E::F64 to_odd(typename E::F64 v) {
    constexpr std::uint64_t kLost = (std::uint64_t{1} << 40) - 1;
    const auto bits = typename E::U64(v);
    return typename E::F64((bits | ((bits & kLost) + kLost)) & ~kLost);
  }

  /// The codes of four vectors, as they lie in memory.
  template <class Float8>
  CLIFFLESS_INLINE static U32 to_fp8(const F32 (&v)[4]) {
    constexpr bool kE4 = std::is_same_v<Float8, Float8E4M3>;
    constexpr int kMantissa = kE4 ? 3 : 2;
    constexpr float kLeastNormal = kE4 ? 0x1p-6F : 0x1p-14F;
    constexpr int kSpare = 23 - kMantissa;
    constexpr unsigned kFirstCode = ((kE4 ? 127 - 6 : 127 - 14) + kSpare) << kMantissa;
    I32 codes[4];
    I32 signs[4];
    CLIFFLESS_UNROLL
    for (int i = 0; i < 4; ++i) {
      signs[i] = I32(v[i]);
      // On some CPUs, a subnormal in the FMA takes a hundred cycles.
      auto magnitude = E::max(F32{} + 0x1p-60F, F32(signs[i] & 0x7FFFFFFF));
      // Any code past 127 is packed as that, which is NaN. So is e4m3fn's overflow.
      if (!kE4) magnitude = E::min(F32{} + 65536.0F, magnitude);
      const F32 power = E::max(F32(U32(magnitude) & 0x7F800000U), F32{} + kLeastNormal);
      // In this sum the last place is the format's, and the low bits count places.
      const auto sum = U32(E::fma(power, F32{} + static_cast<float>(1 << kSpare), magnitude));
      codes[i] = I32((sum & 255U) + (sum >> kSpare) - kFirstCode);
    }
    return E::pack_bytes(codes) | (E::pack_bytes(signs) & 0x80808080U);
  }

  /// Two vectors. Both formats go by way of f16, which has the exponents of e5m2.
  template <class Float8>
  CLIFFLESS_INLINE static void from_fp8(const Float8* p, F32* v) {
    constexpr bool kE4 = std::is_same_v<Float8, Float8E4M3>;
    U32 pairs = E::load_bytes(p);
    if (kE4) {
      const U32 magnitudes = pairs >> 1 & 0x3F803F80U;
      // Only a NaN's magnitude carries into the exponent's top bit.
      pairs = (pairs & 0x80008000U) | magnitudes | ((magnitudes + 0x00800080U) & 0x40004000U);
    }
    Float16 halves[2 * E::kLanes];
    write_as(halves, pairs);
    CLIFFLESS_UNROLL
    for (int i = 0; i < 2; ++i) {
      v[i] = E::load(halves + i * E::kLanes);
      if (kE4) v[i] *= 256.0F;
    }
  }
};

}  // namespace cliffless::cpu
