// Writes quantized B out as C, of K rows that have room for whole vectors. A warp takes 32 weights
// of 32 * W columns.
#include "quantized.cl"

KERNEL {
  const Place at = PLACE;
  const int k = THREAD / 32 * 32;
  const int j = THREAD % 32 * W;
  if (k >= at.rows || j >= at.cols) return;
  Decoded decoded;
  decode(&decoded, &call, at.b, at.j + j, at.i + k);
  FOR_EACH_WEIGHT (UNROLL) store_whole(WEIGHT(&decoded), at.c, at.i + k + i, at.j + j);
}
