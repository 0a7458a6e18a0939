// Makes C of the product of A's planes and B's (planes.cu). That is at own[0], and has own[1] by
// own[2] blocks, whose sides are multiples of 8. A tile with a sum that is not finite is multiplied
// as tiles.cl always does: an infinity times a plane's zero is a NaN that the product need not
// have.
#include "products.cl"

// Returns whether that has made the tile.
INLINE bool join_planes(const Call* call, const Place* at) {
  const long rows = CEIL_DIV(call->m, 8) * 8;
  const long cols = CEIL_DIV(call->n, 8) * 8;
  const Matrix product = {(uchar*)call->own[0], F32, 1, call->own[2] * cols, 1};
  const int i = THREAD / GX * RM;
  const int j = THREAD % GX * W;
  vec runs[RM * NV];
  UNROLL
  for (int run = 0; run < RM * NV; ++run) runs[run] = 0;
  // The smallest come first.
  NO_UNROLL
  for (int block = call->own[1] * call->own[2] - 1; block >= 0; --block) {
    const Matrix tile = moved(product, block / (int)call->own[2] * rows + at->i,
                              block % (int)call->own[2] * cols + at->j);
    UNROLL
    for (int run = 0; run < RM * NV; ++run) {
      const int column = j + run % NV * GX * W;
      runs[run] +=
          load_whole(tile, min(i + run / NV, (int)at->rows - 1), column < at->cols ? column : 0);
    }
  }
  bool is_spoilt = false;
  UNROLL
  for (int n = 0; n < RM * NV * W; ++n)
    is_spoilt |=
        j + n / W % NV * GX * W + n % W < at->cols && !(fabs(runs[n / W].at[n % W]) < INFINITY);
  SHARED int spoilt;
  if (THREAD == 0) spoilt = 0;
  BARRIER();
  if (is_spoilt) atomicAdd(&spoilt, 1);
  BARRIER();
  if (spoilt > 0) return false;
  finish_tile(call, at, i, j, runs, RM, NV, GX * W);
  return true;
}

#define SHORTCUT join_planes
#include "tiles.cl"
