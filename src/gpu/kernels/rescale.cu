// Makes C of the product of A and B as scale.cu shifted them. `own` has the shifts of A's rows,
// those of B's columns, and that product, with rows of whole 32 bytes. A tile with a few strays
// makes their elements anew, and one with more is multiplied as tiles.cl always does.
#include "products.cl"
#include "shifts.h"

#define MOST_STRAYS 4

// A warp for each element of a row of the tile, or of a column.
INLINE void multiply_line(const Call* call, const Place* at, Matrix product, int line,
                          bool is_row) {
  for (int other = THREAD / 32; other < (is_row ? at->cols : at->rows); other += THREADS / 32) {
    const long i = at->i + (is_row ? line : other);
    const long j = at->j + (is_row ? other : line);
    float sum = 0;
    for (long k = THREAD % 32; k < call->k; k += 32)
      sum = fma(load_part(at->a, i, k, 0), load_part(at->b, k, j, 0), sum);
    sum = over_lanes(sum, 32, 1, [](float a, float b) { return a + b; });
    if (THREAD % 32 == 0) *(float*)address_of(product, i, j) = sum;
  }
}

// Returns whether that has made the tile.
INLINE bool shift_back(const Call* call, const Place* at) {
  // The rows' and then the columns'.
  SHARED int shifts[GY * RM + GX * NV * W];
  SHARED int strays[MOST_STRAYS];
  SHARED int count;
  if (THREAD == 0) count = 0;
  BARRIER();
  for (int line = THREAD; line < GY * RM + GX * NV * W; line += THREADS) {
    const int column = line - GY * RM;
    shifts[line] = column < 0 ? (line < at->rows ? ((const int*)call->own[0])[at->i + line] : 0)
                   : column < at->cols ? ((const int*)call->own[1])[at->j + column]
                                       : 0;
    const int slot = shifts[line] == STRAY ? atomicAdd(&count, 1) : MOST_STRAYS;
    if (slot < MOST_STRAYS) strays[slot] = line;
  }
  BARRIER();
  if (count > MOST_STRAYS) return false;
  const Matrix product = {(uchar*)call->own[2], F32, 1, CEIL_DIV(call->n, 8) * 8, 1};
  for (int s = 0; s < count; ++s) {
    const bool is_row = strays[s] < GY * RM;
    multiply_line(call, at, product, is_row ? strays[s] : strays[s] - GY * RM, is_row);
    BARRIER();
  }

  const int i = THREAD / GX * RM;
  const int j = THREAD % GX * W;
  vec runs[RM * NV];
  UNROLL
  for (int run = 0; run < RM * NV; ++run) {
    const int column = j + run % NV * GX * W;
    runs[run] = load_whole(product, at->i + min(i + run / NV, (int)at->rows - 1),
                           at->j + (column < at->cols ? column : 0));
  }
  UNROLL
  for (int n = 0; n < RM * NV * W; ++n) {
    const int shift = shifts[i + n / (NV * W)] + shifts[GY * RM + j + n / W % NV * GX * W + n % W];
    runs[n / W].at[n % W] = ldexpf(runs[n / W].at[n % W], shift > STRAY / 2 ? 0 : -shift);
  }
  finish_tile(call, at, i, j, runs, RM, NV, GX * W);
  return true;
}

#define SHORTCUT shift_back
#include "tiles.cl"
