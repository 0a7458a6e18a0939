// Arithmetic is in `real`: double if WIDE, and else float. A number has PARTS reals, 2 if it is
// complex, and a `vec` holds a run of RUN numbers.
#if WIDE
#define REAL double
#else
#define REAL float
#endif

#include "language.*"

#define RUN (W / PARTS)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))

// For a loop over an array, which a GPU keeps in registers only if the loop is unrolled.
#if IS_CPU
#define UNROLL_ON_GPU NO_UNROLL
#else
#define UNROLL_ON_GPU UNROLL
#endif

typedef REAL real;
typedef VECTOR(REAL) vec;
typedef VECTOR(float) fvec;
typedef VECTOR(uint) uvec;

typedef union {
  vec all;
  real at[W];
} Lanes;

INLINE real real_with_bits(long bits) {
#if WIDE
  return as_double(bits);
#else
  return as_float((uint)bits);
#endif
}

INLINE vec alternating(real even, real odd) {
  Lanes lanes;
  UNROLL
  for (int lane = 0; lane < W; ++lane) lanes.at[lane] = lane % 2 == 0 ? even : odd;
  return lanes.all;
}

// Each lane gets the one whose index differs in `bit`.
INLINE vec exchanged(vec x, int bit) {
  Lanes from;
  Lanes to;
  from.all = x;
  UNROLL
  for (int lane = 0; lane < W; ++lane) to.at[lane] = from.at[(lane ^ bit) % W];
  return to.all;
}

// Every number of the result is the sum of those of x.
INLINE vec summed(vec x) {
  UNROLL
  for (int bit = W / 2; bit >= PARTS; bit /= 2) x += exchanged(x, bit);
  return x;
}

// RUN runs become the runs across them.
INLINE void transpose(vec* square) {
  UNROLL
  for (int bit = RUN / 2; bit > 0; bit /= 2) {
    Lanes upper;
    UNROLL
    for (int lane = 0; lane < W; ++lane) upper.at[lane] = (real)(lane / PARTS & bit);
    UNROLL
    for (int i = 0; i < RUN; ++i) {
      if ((i & bit) != 0) continue;
      const vec first = square[i];
      const vec second = square[i | bit];
      square[i] = PICK(upper.all > 0, exchanged(second, bit * PARTS), first);
      square[i | bit] = PICK(upper.all > 0, second, exchanged(first, bit * PARTS));
    }
  }
}
