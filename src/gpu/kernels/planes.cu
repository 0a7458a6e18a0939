// Writes A as PLANES matrices of bf16 that add up to it, own[0] bytes apart. C has room for whole
// vectors. A number that they cannot hold, such as an f32 subnormal, gets a NaN in its last plane.
// What multiplies the planes makes each result that is not finite again, from A itself.
#include "matrices.cl"

KERNEL {
  const Place at = PLACE;
  const int runs = CEIL_DIV((int)at.cols, W);
  for (int run = THREAD; run < (int)at.rows * runs; run += THREADS) {
    const long i = at.i + run / runs;
    const long j = at.j + run % runs * W;
    vec rest = load_run(at.a, i, j, call.n - j);
    UNROLL
    for (int plane = 0; plane < PLANES; ++plane) {
      uvec bits = AS(uint, rest) & 0xFFFF0000u;
      rest = rest - AS(float, bits);
      if (plane == PLANES - 1) bits = PICK(rest == 0, bits, (uvec)0x7FC00000u);
      WHOLE(ushort, address_of(at.c, i, j) + plane * call.own[0]) = CONVERT(ushort, bits >> 16);
    }
  }
}
