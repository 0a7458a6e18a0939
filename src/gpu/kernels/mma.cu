// Products on tensor cores, in the 16-bit type NARROW, straight from memory into their registers.
// A warp has 32 columns of B and 8 * RM rows of A. A group has GY such tiles side by side, and TEAM
// warps share each one's K.
//
// A sum does not care which of the instruction's k is which of ours, as long as A and B agree. So a
// thread takes eight neighbouring k at a time, of four neighbouring columns and of one row in
// eight.
#define SHARES 4
#include "narrow.cu"
#include "products.cl"
#include "turns.cu"

#define SIDE (THREAD % 32 / 4)
#define SHARE (THREAD % 4)

struct alignas(16) Eight {
  uint pairs[4];
};

// From (i, k) along a row, with zeros beyond `count`.
INLINE Eight load_eight(Matrix x, long i, long k, long count, bool whole) {
  if (whole) x.col = 1;
  if (whole && x.type == NARROW) return *(const Eight*)address_of(x, i, k);
  Eight eight;
  UNROLL
  for (int half = 0; half < 2; ++half) {
    const vec four = load(x, i, k + 4 * half, count - 4 * half, whole);
    eight.pairs[2 * half] = round_pair(four.at[0], four.at[1]);
    eight.pairs[2 * half + 1] = round_pair(four.at[2], four.at[3]);
  }
  return eight;
}

// For `a`, a row of A in each eight, and `b`, four columns of B. Sums 2r and 2r + 1 are for rows
// 2 * SHARE and the next of the r-th eight.
INLINE void add_eights(vec* sums, const Eight* a, const Eight* b) {
  UNROLL
  for (int r = 0; r < RM; ++r) {
    UNROLL
    for (int n = 0; n < 4; n += 2) {
      vec& even = sums[2 * r];
      vec& odd = sums[2 * r + 1];
      float c[4] = {even.at[n], odd.at[n], even.at[n + 1], odd.at[n + 1]};
      UNROLL
      for (int i = 0; i < 4; i += 2) add_16(c, b[n].pairs + i, b[n + 1].pairs + i, a[r].pairs + i);
      even.at[n] = c[0];
      odd.at[n] = c[1];
      even.at[n + 1] = c[2];
      odd.at[n + 1] = c[3];
    }
  }
}

// The last row of A stands in for any beyond it.
INLINE void load_rows(Eight* a, const Place* at, long k, long count, bool whole) {
  UNROLL
  for (int r = 0; r < RM; ++r)
    a[r] = load_eight(at->a, at->i + min(8 * r + SIDE, (int)at->rows - 1), k, count, whole);
}

#if QUANTIZED
INLINE void add_all(vec* sums, const Call* call, const Place* at, long j, int member) {
  NO_UNROLL
  for (uint turn = member; turn < turns_of(call); turn += TEAM) {
    Decoded decoded[STEPS];
    decode_turn(decoded, call, at->b, j, turn, SHARE);
    UNROLL
    for (int i = 0; i < 32 * STEPS; i += 8) {
      const uint k = start_of(turn, SHARE, 0) + i;
      const uint exists = k < depth_of(call) ? ~0u : 0;
      Eight a[RM];
      Eight b[4];
      load_rows(a, at, exists ? k : 0, 8, WHOLE_A);
      UNROLL
      for (int pair = 0; pair < 4; ++pair) {
        const int first = i % 32 + 2 * pair;
        const Decoded* step = decoded + i / 32;
        const vec low = weight_of(step, first / SCALE_SPAN, first / 4, first % 4 * 8);
        const vec high = weight_of(step, first / SCALE_SPAN, first / 4, first % 4 * 8 + 8);
        UNROLL
        for (int n = 0; n < 4; ++n) b[n].pairs[pair] = round_pair(low.at[n], high.at[n]) & exists;
        UNROLL
        for (int r = 0; r < RM; ++r) a[r].pairs[pair] &= exists;
      }
      add_eights(sums, a, b);
    }
  }
}
#else
// Eight numbers at any even address, from the two aligned pieces that hold them. A warp reads eight
// columns at once, so a load for each number would take twice the first cache's bandwidth.
INLINE Eight load_askew(const uchar* first) {
  const uint lead = (uint)(size_t)first % 16;
  const Eight both[2] = {*(const Eight*)(first - lead), *(const Eight*)(first - lead + 16)};
  uint words[8];
  UNROLL
  for (int i = 0; i < 8; ++i) words[i] = both[i / 4].pairs[i % 4];
  UNROLL
  for (int step = 2; step > 0; --step) {
    UNROLL
    for (int i = 0; i < 4 + step; ++i)
      words[i] = (lead & 4 * step) != 0 ? words[i + step] : words[i];
  }
  Eight eight;
  UNROLL
  for (int i = 0; i < 4; ++i)
    eight.pairs[i] = __byte_perm(words[i], words[i + 1], (lead & 2) != 0 ? 0x5432 : 0x3210);
  return eight;
}

// B is whole along its columns, which may be SHIFTED from alignment; or whole BY_ROWS; or read a
// number at a time.
INLINE void load_columns(Eight* b, const Call* call, Matrix from, long j, long k, long count,
                         bool whole) {
  if (whole && BY_ROWS) {
    from.col = 1;
    UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      const ulong low = *(const ulong*)address_of(from, k + 2 * pair, j);
      const ulong high = *(const ulong*)address_of(from, k + 2 * pair + 1, j);
      UNROLL
      for (int n = 0; n < 4; ++n)
        b[n].pairs[pair] =
            __byte_perm(low >> n / 2 * 32, high >> n / 2 * 32, n % 2 ? 0x7632 : 0x5410);
    }
    return;
  }
  UNROLL
  for (int n = 0; n < 4; ++n) {
    const long column = min(j + n, call->n - 1);
    b[n] = whole && SHIFTED ? load_askew(address_of(from, 0, column) + 2 * k)
                            : load_eight(transposed(from), column, k, count, whole);
  }
}

INLINE void add_all(vec* sums, const Call* call, const Place* at, long j, int member) {
  // Shifted columns are read beyond both ends of the body.
  const long head = SHIFTED ? 32 : 0;
  const long body = WHOLE_B ? max(call->k - head - head / 4, 0L) / (32 * STEPS) * (32 * STEPS) : 0;
  Eight a[RM];
  Eight b[STEPS][4];
  NO_UNROLL
  for (long k = head + member * 32 * STEPS; k < head + body; k += TEAM * 32 * STEPS) {
    UNROLL
    for (int s = 0; s < STEPS; ++s)
      load_columns(b[s], call, at->b, j, k + 32 * s + 8 * SHARE, 8, true);
    UNROLL
    for (int s = 0; s < STEPS; ++s) {
      load_rows(a, at, k + 32 * s + 8 * SHARE, 8, WHOLE_A);
      add_eights(sums, a, b[s]);
    }
  }
  NO_UNROLL
  for (long first = member * 32; first < call->k - body; first += TEAM * 32) {
    const long k = first + (first < head ? 0 : body) + 8 * SHARE;
    load_columns(b[0], call, at->b, j, k, call->k - k, false);
    load_rows(a, at, k, call->k - k, false);
    add_eights(sums, a, b[0]);
  }
}
#endif

KERNEL {
  const Place at = PLACE;
  if (is_idle(&at)) return;
  const int j = THREAD / 32 % GY * 32 + SIDE * 4;
  const int member = THREAD / (32 * GY);
  vec sums[2 * RM];
  UNROLL
  for (int i = 0; i < 2 * RM; ++i) sums[i] = 0;
  add_all(sums, &call, &at, at.j + (j < at.cols ? j : 0), member);

  SHARED vec room[TEAM > 1 ? THREADS : 1];
  sum_over_team(sums, 2 * RM, room, TEAM, member, 32 * GY);
  vec runs[2 * RM];
  UNROLL
  for (int i = 0; i < 2 * RM; ++i) runs[i] = sums[i];
  NO_UNROLL
  for (int i = member; i < 2 * RM; i += TEAM)
    finish_run(&call, &at, i / 2 * 8 + 2 * SHARE + i % 2, j, W, runs[i]);
}
