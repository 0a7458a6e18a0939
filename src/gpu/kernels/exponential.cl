// The exponential and the sums of softmax, with no help from a wider type. docs/accuracy.md
// derives their errors.
#include "exponential.h"
#include "vectors.cl"

// What a + b loses by being rounded to `sum`.
INLINE vec lost_in(vec a, vec b, vec sum) {
  const vec of_b = sum - a;
  return (a - (sum - of_b)) + (b - of_b);
}

#define LIFTED_ONE real_with_bits((long)(EXPONENT_BIAS + LIFT) << MANTISSA)

// 2^LIFT * exp(x - peak), so that no term that matters is subnormal. It is 0 far below the peak.
INLINE vec lifted_exp(vec x, vec peak) {
  const vec log2_e = (vec)(1 / (LN2_HIGH + LN2_LOW));
#if IS_CUDA && !PRECISE
  return rough_exp2(multiply_add(x - peak, log2_e, (vec)LIFT));
#endif
  // Adding this leaves the nearest integer in the low bits, as a biased exponent.
  const vec rounder = (vec)(real)((3L << (MANTISSA - 1)) + EXPONENT_BIAS + LIFT);
  const vec depth = x - peak;
  const vec rounded = multiply_add(depth, log2_e, rounder);
  const vec n = rounder - rounded;
  const vec lost = PRECISE ? lost_in(x, -peak, depth) : (vec)0;
  const vec rest = multiply_add(n, (vec)LN2_HIGH, depth) + multiply_add(n, (vec)LN2_LOW, lost);
  const real terms[] = {EXP_TERMS};
  vec series = (vec)terms[0];
  UNROLL
  for (int i = 1; i < (int)(sizeof terms / sizeof(real)); ++i)
    series = multiply_add(series, rest, (vec)terms[i]);
#if WIDE
  const vec power = AS(double, AS(ulong, rounded) << MANTISSA);
#else
  const vec power = AS(float, AS(uint, rounded) << MANTISSA);
#endif
  return PICK(depth < (1 - EXPONENT_BIAS - LIFT) * LN2_HIGH, (vec)0, series * power);
}

// A sum of terms that are not negative: high + low, and the latest few.
typedef struct {
  vec high;
  vec low;
  vec latest;
} Sum;

INLINE void add_exactly(Sum* sum, vec high, vec low) {
  const vec rough = sum->high + high;
  const vec rest = lost_in(sum->high, high, rough) + (sum->low + low);
  sum->high = rough + rest;
  sum->low = rest - (sum->high - rough);
}

INLINE void settle(Sum* sum) {
  add_exactly(sum, sum->latest, (vec)0);
  sum->latest = (vec)0;
}

INLINE void add_term(Sum* sum, vec term, long index) {
  sum->latest += term;
  if (((index + 1) & (PRECISE ? 3 : 63)) == 0) settle(sum);
}

// A device's own division may be off by several places.
INLINE vec reciprocal(vec x) {
  const vec rough = 1 / x;
  return fma(fma(-rough, x, (vec)1), rough, rough);
}
