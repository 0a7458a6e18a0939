// Sorts own[3] slots by expert into tiles of own[4] rows, in one group. The workspace has ints:
// each slot's row, the expert of each of own[5] tiles, and for each expert a count and then a first
// row.
#include "experts.cl"

KERNEL {
  const int slots = (int)call.own[3];
  const int rows = (int)call.own[4];
  __global int* places = (__global int*)workspace;
  __global int* tiles = places + slots;
  __global int* counts = tiles + call.own[5];
  for (int tile = THREAD; tile < call.own[5]; tile += THREADS) tiles[tile] = NO_EXPERT;
  for (int expert = THREAD; expert < call.own[1]; expert += THREADS) counts[expert] = 0;
  GLOBAL_BARRIER();
  for (int slot = THREAD; slot < slots; slot += THREADS) {
    const long expert = expert_of(&call, more_0, slot);
    places[slot] = expert < 0 ? 0 : atomic_inc(counts + expert);
  }
  GLOBAL_BARRIER();
  for (int expert = 0, tile = 0; THREAD == 0 && expert < call.own[1]; ++expert) {
    const int end = tile + CEIL_DIV(counts[expert], rows);
    counts[expert] = tile * rows;
    while (tile < end) tiles[tile++] = expert;
  }
  GLOBAL_BARRIER();
  for (int slot = THREAD; slot < slots; slot += THREADS) {
    const long expert = expert_of(&call, more_0, slot);
    places[slot] = expert < 0 ? -1 : places[slot] + counts[expert];
  }
}
