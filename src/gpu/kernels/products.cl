// What the kernels of products share. A complex product is a real one: rows of B and C are real
// rows of twice the length, and the two parts of a row of A get a row of sums each.
#include "matrices.cl"
#include "teams.*"

// From a row's PARTS rows of sums, `apart` vectors apart.
INLINE vec merged(const Call* call, const vec* sums, int apart) {
#if PARTS == 1
  return sums[0];
#else
  const real a_sign = call->a.conjugate ? -1 : 1;
  const real b_sign = call->b.conjugate ? -1 : 1;
  return multiply_add(exchanged(sums[apart], 1), alternating(-a_sign * b_sign, a_sign),
                      sums[0] * alternating(1, b_sign));
#endif
}

// A real factor multiplies each part alone, so that an infinite one spoils no other.
INLINE vec times(const long* factor, vec z) {
  const real imaginary = real_with_bits(factor[1]);
  const vec scaled = z * real_with_bits(factor[0]);
  if (PARTS == 1 || imaginary == 0) return scaled;
  return multiply_add(exchanged(z, 1), alternating(-imaginary, imaginary), scaled);
}

// Writes alpha * sums + beta * addend to the run of C from (i, j) of the tile, as far as that goes.
INLINE void finish_run(const Call* call, const Place* at, long i, long j, long count, vec sums) {
  if (i >= at->rows || j >= at->cols) return;
  count = min(count, at->cols - j);
  vec result = times(call->alpha, sums);
  if ((call->beta[0] | call->beta[1]) != 0)
    result += times(call->beta, load_run(at->addend, at->i + i, at->j + j, count));
  store_run(result, at->c, at->i + i, at->j + j, count);
}

// The same for `rows` rows of `vectors` runs, which are `apart` numbers apart. Loops that are not
// unrolled keep the code small, so `runs` should be a copy of the sums, not their registers.
INLINE void finish_tile(const Call* call, const Place* at, long i, long j, const vec* runs,
                        int rows, int vectors, int apart) {
  NO_UNROLL
  for (int r = 0; r < rows; ++r) {
    NO_UNROLL
    for (int v = 0; v < vectors && j + v * apart < at->cols; ++v)
      finish_run(call, at, i + r, j + v * apart, RUN, runs[r * vectors + v]);
  }
}
