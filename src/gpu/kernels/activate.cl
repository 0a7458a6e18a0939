// Makes a row of C of a layer's sums: those of its weights in A, and if own[4] of its gate in B.
// The addend is its bias, with rows own[2] apart for the experts. own[3] is the activation, as
// Activation counts them. With no slots in own[0] there are no ids. If own[5], the workspace has
// each row's place among the sums.
#include "matrices.cl"

#if WIDE
#define LITERAL(number) number
#else
#define LITERAL(number) number##f
#endif
#define ROOT_OF_A_HALF LITERAL(0.70710678118654752)
// (1 + tanh(v)) / 2 is the logistic function of 2v.
#define TANH_SLOPE LITERAL(1.5957691216057307)
#define TANH_CUBIC LITERAL(0.071354816272600249)

// But for relu, each is z times a distribution function F, with F(z) = 1 - F(-z).
INLINE real activated(real z, long activation) {
  const real positive = z < 0 ? 0 : z;
  if (activation < 2) return activation == 0 ? z : positive;
  // Far out the tail is zero, which an infinity must not multiply.
  const real a = fmin(fabs(z), (real)1024);
  if (activation == 2) return positive - a * erfc(a * ROOT_OF_A_HALF) / 2;
  const real tail = exp(activation == 3 ? -a * (TANH_SLOPE + TANH_CUBIC * a * a) : -a);
  return positive - a * (tail / (tail + 1));
}

KERNEL {
  const Place at = PLACE;
  const long slot = at.index * call.m + at.i;
  const long expert = call.own[0] != 0 ? expert_of(&call, more_0, slot) : 0;
  const long row = call.own[5] != 0 ? ((const __global int*)workspace)[slot] : slot;
  Matrix bias = at.addend;
  bias.row = call.own[2];
  for (long j = at.j + THREAD * W; j < at.j + at.cols; j += THREADS * W) {
    const long count = call.n - j;
    vec result = (vec)(expert == BAD_EXPERT ? (real)as_float(0x7FC00000u) : 0);
    if (expert >= 0) {
      result = load_run(at.a, row, j, count);
      if (call.beta[0] != 0) result += load_run(bias, expert, j, count);
      Lanes z;
      z.all = call.own[4] != 0 ? load_run(at.b, row, j, count) : result;
      UNROLL_ON_GPU
      for (int lane = 0; lane < W; ++lane) z.at[lane] = activated(z.at[lane], call.own[3]);
      result = call.own[4] != 0 ? z.all * result : z.all;
    }
    store_run(result, at.c, at.i, j, count);
  }
}
