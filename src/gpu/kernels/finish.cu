// Makes C of the sums in A, whose rows have room for whole vectors. own[0] such matrices lie one
// after another, and are added. A thread takes a run in each of RM rows.
#include "products.cl"

KERNEL {
  const Place at = PLACE;
  const int i = THREAD / 32 * RM;
  const int j = THREAD % 32 * W;
  if (i >= at.rows || j >= at.cols) return;
  vec runs[RM];
  UNROLL
  for (int r = 0; r < RM; ++r)
    runs[r] = load_whole(at.a, at.i + min(i + r, (int)at.rows - 1), at.j + j);
  for (long plane = 1; plane < call.own[0]; ++plane) {
    UNROLL
    for (int r = 0; r < RM; ++r)
      runs[r] += load_whole(at.a, plane * call.m + at.i + min(i + r, (int)at.rows - 1), at.j + j);
  }
  UNROLL
  for (int r = 0; r < RM; ++r) finish_run(&call, &at, i + r, j, W, runs[r]);
}
