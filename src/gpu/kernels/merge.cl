// Makes a row of attention's result from the sums that own[6] groups have left, each of some keys.
#include "attention.cl"

KERNEL {
  const Place at = PLACE;
  const int j = THREAD * W;
  if (j >= at.cols) return;
  const long pitch = SUMS_PITCH(&call);
  const __global vec* sums =
      (const __global vec*)workspace + (at.index * call.m + at.i) * call.own[6] * pitch;
  float peak = LOWEST;
  for (int split = 0; split < call.own[6]; ++split)
    peak = fmax(first_lane(sums[split * pitch + pitch - 1]), peak);
  vec sum = (vec)0;
  float total = 0;
  for (int split = 0; split < call.own[6]; ++split, sums += pitch) {
    Lanes ends;
    ends.all = sums[pitch - 1];
    const float factor = first_lane(plain_exp((vec)ends.at[0], peak));
    sum = multiply_add(sums[(at.j + j) / W], (vec)factor, sum);
    total = fma(ends.at[1], factor, total);
  }
  store_run(sum / (total == 0 ? 1 : total), row_of(&call, at.c, &call.c, (int)at.i), 0, at.j + j,
            at.cols - j);
}
