// Conversion along the output's rows. A tile's runs are dealt to the threads in turn.
#include "saturate.cl"

KERNEL {
  const Place at = PLACE;
  const Matrix x = moved(at.a, at.i, at.j);
  const Matrix y = moved(at.c, at.i, at.j);
  const int cols = (int)at.cols;
  const int runs = CEIL_DIV(cols, W);
#if THREADS == 1
  const int whole = has_whole_runs(x) && has_whole_runs(y) ? cols / W * W : 0;
  for (int i = 0; i < at.rows; ++i) {
    for (long j = 0; j < whole; j += W) store_whole(saturated(&call, load_whole(x, i, j)), y, i, j);
    for (int j = whole; j < cols; j += W)
      store_run(saturated(&call, load_run(x, i, j, cols - j)), y, i, j, cols - j);
  }
#else
  for (int run = THREAD; run < (int)at.rows * runs; run += THREADS) {
    const int i = at.rows == 1 ? 0 : run / runs;
    const int j = (run - i * runs) * W;
    store_run(saturated(&call, load_run(x, i, j, cols - j)), y, i, j, cols - j);
  }
#endif
}
