// Conversion from columns to rows, through squares of W by W in registers. A group has GX threads
// along the output's rows, and GY along the input's.
#include "saturate.cl"

KERNEL {
  const Place at = PLACE;
  const Matrix x = moved(at.a, at.i, at.j);
  const Matrix y = moved(at.c, at.i, at.j);
  const bool whole = has_whole_runs(y);
  for (int i = THREAD / GX * W; i < at.rows; i += GY * W) {
    for (int j = THREAD % GX * W; j < at.cols; j += GX * W) {
      vec square[W];
      load_square(square, x, i, j, at.rows - i, at.cols - j);
      if (whole && i + W <= at.rows && j + W <= at.cols) {
        UNROLL
        for (int r = 0; r < W; ++r) store_whole(saturated(&call, square[r]), y, i + r, j);
      } else {
        vec edge[W];
        UNROLL
        for (int r = 0; r < W; ++r) edge[r] = square[r];
        UNROLL_ON_GPU
        for (int r = 0; r < W; ++r)
          store_run(saturated(&call, edge[r]), y, i + r, j, i + r < at.rows ? at.cols - j : 0);
      }
    }
  }
}
