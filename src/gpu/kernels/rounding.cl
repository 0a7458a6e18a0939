// Between `vec` and the bits of narrower types. Narrowing rounds once, to nearest even.
#include "types.h"
#include "vectors.cl"

// Doubles are truncated, with the last bit set if anything was lost, so that rounding the float
// gives what rounding the double would.
INLINE fvec before_rounding(vec x) {
#if WIDE
  const fvec nearest = CONVERT(float, x);
  const vec back = CONVERT(double, nearest);
  const uvec bits = AS(uint, nearest);
  const uvec truncated = PICK(CONVERT(int, fabs(back) > fabs(x)), bits - 1u, bits);
  return AS(float, PICK(CONVERT(int, (back < x) | (back > x)), truncated | 1u, bits));
#else
  return x;
#endif
}

INLINE fvec widen_16(VECTOR(ushort) bits, int type) {
  return type == F16 ? widen_halves(bits) : AS(float, CONVERT(uint, bits) << 16);
}

INLINE VECTOR(ushort) round_to_16(fvec x, int type) {
  if (type == F16) return round_to_halves(x);
  const uvec bits = AS(uint, x);
  const uvec rounded = bits + 0x7FFFu + (bits >> 16 & 1u);
  return CONVERT(ushort, PICK(x != x, bits | 0x400000u, rounded) >> 16);
}

// Of an 8-bit type: the bits that a float has beyond its mantissa, what to add to its exponent's
// field, and the value of its last place among the subnormals.
INLINE int spare_bits(int type) { return type == F8_E4M3FN ? 20 : 21; }
INLINE uint exponent_shift(int type) { return (type == F8_E4M3FN ? 120u : 112u) << 23; }
INLINE float least_of(int type) { return type == F8_E4M3FN ? 0x1p-9f : 0x1p-16f; }

INLINE fvec widen_8(VECTOR(uchar) bytes, int type) {
  const uvec code = CONVERT(uint, bytes);
  const uvec rest = code & 127u;
  const uvec normal = (rest << spare_bits(type)) + exponent_shift(type);
  const fvec small = CONVERT(float, AS(int, rest)) * least_of(type);
  const uvec finite = PICK(rest < (1u << (23 - spare_bits(type))), AS(uint, small), normal);
  const uvec magnitude =
      PICK(rest >= (type == F8_E4M3FN ? 127u : 124u), normal | 0x7F800000u, finite);
  return AS(float, magnitude | (code & 128u) << 24);
}

INLINE VECTOR(uchar) round_to_8(fvec x, int type) {
  const int spare = spare_bits(type);
  const uvec rest = AS(uint, x) & 0x7FFFFFFFu;
  const uvec normal =
      (rest - exponent_shift(type) + ((1u << (spare - 1)) - 1u) + (rest >> spare & 1u)) >> spare;
  // Its last place is a subnormal's, so adding it does the rounding.
  const float anchor = least_of(type) * 0x1p23f;
  const uvec small = AS(uint, AS(float, rest) + anchor) - as_uint(anchor);
  const uvec code = PICK(rest < exponent_shift(type) + (1u << 23), small,
                         min(normal, (uvec)(type == F8_E4M3FN ? 127u : 124u)));
  return CONVERT(uchar, PICK(x != x, (uvec)127u, code) | (AS(uint, x) >> 24 & 128u));
}
