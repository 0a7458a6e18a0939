// The operations that conversion and softmax need beyond the compiler's own vector arithmetic, and
// their contract. These use 16-byte vectors, which every supported CPU has.
#pragma once

#include "core/arithmetic.hpp"
#include "core/scalar.hpp"

namespace cliffless::cpu::scalar {

struct Elements {
  static constexpr int kLanes = 4;
  using F32 [[gnu::vector_size(16)]] = float;
  using F64 [[gnu::vector_size(16)]] = double;
  using U32 [[gnu::vector_size(16)]] = std::uint32_t;
  using I32 [[gnu::vector_size(16)]] = std::int32_t;
  using U64 [[gnu::vector_size(16)]] = std::uint64_t;

  /// For F32 and F64. It is fused wherever the instruction set has that.
  template <class Reg>
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) {
    return a * b + c;
  }
  /// A NaN in `b` gives a NaN, and one in `a` gives either operand.
  template <class Reg>
  CLIFFLESS_INLINE static Reg max(Reg a, Reg b) {
    return a > b ? a : b;
  }
  template <class Reg>
  CLIFFLESS_INLINE static Reg min(Reg a, Reg b) {
    return a < b ? a : b;
  }

  /// kLanes elements of Float16 or BFloat16, whose NaNs come out quiet if they were Float16.
  template <class Half>
  CLIFFLESS_INLINE static F32 load(const Half* p) {
    F32 v{};
    for (int i = 0; i < kLanes; ++i) v[i] = widen(read_as<Half>(p + i));
    return v == v ? v : F32(U32(v) | 0x400000U);
  }
  CLIFFLESS_INLINE static void store(Float16* p, F32 v) {
    for (int i = 0; i < kLanes; ++i) write_as(p + i, round_to_f16(v[i]));
  }
  /// The lower half of a vector, and the upper.
  CLIFFLESS_INLINE static void store_halves(void* low, void* high, U32 v) {
    write_as(low, U64(v)[0]);
    write_as(high, U64(v)[1]);
  }
  /// 2·kLanes bytes, each as the upper half of 16 bits.
  CLIFFLESS_INLINE static U32 load_bytes(const void* p) {
    std::uint16_t halves[2 * kLanes];
    for (int i = 0; i < 2 * kLanes; ++i)
      halves[i] = static_cast<std::uint16_t>(static_cast<const std::uint8_t*>(p)[i] << 8);
    return read_as<U32>(halves);
  }

  /// kLanes bytes.
  CLIFFLESS_INLINE static I32 load_signed_bytes(const void* p) {
    const auto* bytes = static_cast<const std::int8_t*>(p);
    return I32{bytes[0], bytes[1], bytes[2], bytes[3]};
  }

  /// What storing the vectors one after another would put in memory.
  CLIFFLESS_INLINE static U32 pack_f16(F32 a, F32 b) {
    Float16 halves[2 * kLanes];
    store(halves, a);
    store(halves + kLanes, b);
    return read_as<U32>(halves);
  }
  /// Each lane is under 2^16.
  CLIFFLESS_INLINE static U32 pack_halves(U32 a, U32 b) {
    return U32{a[0], a[2], b[0], b[2]} | U32{a[1], a[3], b[1], b[3]} << 16;
  }
  /// Each lane is clamped to -128 to 127, so that it keeps its sign.
  CLIFFLESS_INLINE static U32 pack_bytes(const I32 (&v)[4]) {
    std::int8_t bytes[4 * kLanes];
    for (int i = 0; i < 4 * kLanes; ++i)
      bytes[i] = static_cast<std::int8_t>(lesser(greater(v[i / kLanes][i % kLanes], -128), 127));
    return read_as<U32>(bytes);
  }

  /// Half 0 or 1 of the lanes, and back with rounding.
  CLIFFLESS_INLINE static F64 half(F32 v, int which) { return F64{v[2 * which], v[2 * which + 1]}; }
  CLIFFLESS_INLINE static F32 join(F64 a, F64 b) {
    return F32{static_cast<float>(a[0]), static_cast<float>(a[1]), static_cast<float>(b[0]),
               static_cast<float>(b[1])};
  }

  CLIFFLESS_INLINE static void transpose(F32 (&r)[kLanes]) {
    const F32 rows[] = {r[0], r[1], r[2], r[3]};
    CLIFFLESS_UNROLL
    for (int i = 0; i < kLanes; ++i) r[i] = F32{rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
  }
  CLIFFLESS_INLINE static void transpose(F64 (&r)[kLanes / 2]) {
    const F64 first = {r[0][0], r[1][0]};
    r[1] = F64{r[0][1], r[1][1]};
    r[0] = first;
  }

  /// Whether `store_non_temporal` goes past the caches, which saves reading the lines that it
  /// fills.
  static constexpr bool kNonTemporal = false;
  /// Stores to an aligned address. Other threads see it after this one's `fence`.
  CLIFFLESS_INLINE static void store_non_temporal(void* p, U32 v) { write_as(p, v); }
  CLIFFLESS_INLINE static void fence() {}
};

}  // namespace cliffless::cpu::scalar
