#include "vectors.cl"

#define TEAM_ROOM(count) (THREADS * (count))

// TEAM threads, `apart` apart in the group, share out K. The first of them gets the totals.
// No thread is assumed to keep step with another.
INLINE void sum_over_team(vec* sums, int count, __local vec* room, int team, int member,
                          int apart) {
  for (int left = team / 2; left > 0; left /= 2) {
    if (member >= left && member < 2 * left) {
      UNROLL
      for (int i = 0; i < count; ++i) room[i * THREADS + THREAD] = sums[i];
    }
    BARRIER();
    if (member < left) {
      UNROLL
      for (int i = 0; i < count; ++i) sums[i] += room[i * THREADS + THREAD + left * apart];
    }
  }
}
