// The device's limits. Each thread does call.k rounds: of CHAINS multiply-adds, or with no CHAINS
// of reading a vector of A, which it also writes to C if it COPIES.
#include "vectors.cl"

KERNEL {
  __global vec* from = (__global vec*)a_memory + GROUP * THREADS * call.k + THREAD;
  __global vec* to = (__global vec*)c_memory + GROUP * THREADS * call.k + THREAD;
  vec sums[CHAINS + 4];
  UNROLL
  for (int i = 0; i < CHAINS + 4; ++i) sums[i] = (vec)(real)(i + THREAD);
  const vec factor = (vec)real_with_bits(call.alpha[0]);
  for (long round = 0; round < call.k; round += 4) {
    UNROLL
    for (int s = 0; s < 4; ++s) {
      UNROLL
      for (int i = 0; i < CHAINS; ++i) sums[i] = multiply_add(sums[i], factor, (vec)1);
      if (CHAINS == 0 && COPIES) to[(round + s) * THREADS] = from[(round + s) * THREADS];
      if (CHAINS == 0 && !COPIES) sums[s] += from[(round + s) * THREADS];
    }
  }
  UNROLL
  for (int i = 1; i < CHAINS + 4; ++i) sums[0] += sums[i];
  // Never so, but the compiler cannot know.
  if (call.limit != 0) *to = sums[0];
}
