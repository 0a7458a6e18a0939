// Reductions over a team of threads that are `apart` apart in the group: by shuffles within a warp,
// and through shared memory between warps. Every thread of the group must come here.
#include "vectors.cl"

#define ALL_LANES (THREADS < 32 ? (1u << THREADS % 32) - 1 : ~0u)

// What the thread whose lane differs in `bits` has.
template <class T>
INLINE T from_partner(T x, int bits) {
  struct Words {
    uint at[sizeof(T) / 4];
  } words = same_bits<Words>(x);
  UNROLL
  for (int i = 0; i < (int)sizeof(T) / 4; ++i)
    words.at[i] = __shfl_xor_sync(ALL_LANES, words.at[i], bits);
  return same_bits<T>(words);
}

template <class T, class Combine>
INLINE T over_lanes(T x, int count, int apart, Combine combine) {
  UNROLL
  for (int bit = 1; bit < count; bit *= 2) x = combine(x, from_partner(x, bit * apart));
  return x;
}

// Every member gets the same bits, if `combine` commutes. `room` holds a T for each warp of each
// team.
template <class T, class Combine>
INLINE T over_team(T x, void* room, int team, int apart, Combine combine) {
  const int inner = apart >= 32 ? 1 : min(team, 32 / apart);
  const int outer = team / inner;
  x = over_lanes(x, inner, apart, combine);
  if (outer == 1) return x;
  const int member = THREAD / apart % team;
  T* slots = (T*)room + THREAD / (team * apart) * outer * apart + THREAD % apart;
  if (member % inner == 0) slots[member / inner * apart] = x;
  BARRIER();
  const int again = min(inner, outer);
  x = slots[member % again * apart];
  UNROLL
  for (int next = again; next < outer; next += again)
    x = combine(x, slots[(next + member % again) * apart]);
  BARRIER();
  return over_lanes(x, again, apart, combine);
}

#define TEAM_ROOM(count) THREADS

INLINE void sum_over_team(vec* sums, int count, vec* room, int team, int /*member*/, int apart) {
  UNROLL
  for (int i = 0; i < count; ++i)
    sums[i] = over_team(sums[i], room, team, apart, [](vec a, vec b) { return a + b; });
}
