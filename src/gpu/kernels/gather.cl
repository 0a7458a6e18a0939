// Copies each slot's row of A to the row of C that route.cl has given it.
#include "matrices.cl"

KERNEL {
  const Place at = PLACE;
  const int row = ((const __global int*)workspace)[at.index * call.m + at.i];
  for (long j = at.j + THREAD * W; row >= 0 && j < at.j + at.cols; j += THREADS * W)
    store_run(load_run(at.a, at.i, j, call.n - j), at.c, row, j, call.n - j);
}
