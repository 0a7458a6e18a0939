// Softmax, or its LOGARITHM. Lanes lie along a row, or ACROSS W rows. TEAM threads share the rows'
// pieces, and a group has GY teams. A thread keeps its first KEEP pieces between the three passes,
// and reads any others again. If rows are RAGGED, the pieces start at the first aligned address,
// and each number before or after them goes to a thread of its own.
#include "exponential.cl"
#include "matrices.cl"

#define TEAM_ROWS (ACROSS ? W : 1)

// On CUDA, the lanes of each piece of a row are folded at once. Then only the first lane's peak and
// sums are ever used, and the others take no registers.
#define FOLDS_EARLY (IS_CUDA && !ACROSS)

// A statement for each piece `s` that is kept, or is not. A few are kept in registers, and only if
// all are `whole`.
#if KEEP > 32
#define KEPT min(pieces, (long)KEEP)
#define FOR_EACH_KEPT for (long s = 0; s < KEPT; ++s)
#define MOVE_KEPT(statement)                           \
  for (long s = 0; s < min(wholes, (long)KEEP); ++s) { \
    const bool whole = true;                           \
    statement;                                         \
  }                                                    \
  for (long s = wholes; s < KEPT; ++s) {               \
    const bool whole = false;                          \
    statement;                                         \
  }
#else
#define KEPT (wholes == pieces ? (int)min(pieces, (long)KEEP) : 0)
#define FOR_EACH_KEPT            \
  UNROLL                         \
  for (int s = 0; s < KEEP; ++s) \
    if (s < KEPT)
#define MOVE_KEPT(statement) \
  FOR_EACH_KEPT              \
  {                          \
    const bool whole = true; \
    statement;               \
  }
#endif
#define MOVE_OTHERS(statement)           \
  NO_UNROLL                              \
  for (long s = KEPT; s < pieces; ++s) { \
    const bool whole = s < wholes;       \
    statement;                           \
  }

// A thread's share of a row, or of W rows.
typedef struct {
  Matrix x;
  Matrix y;
  int member;
  // The numbers in a row, or the rows that are left.
  long count;
} Share;

INLINE long count_of(const Share* share, long piece) {
  return ACROSS ? share->count : share->count - piece * W;
}

// Lanes beyond a row's end hold -inf.
INLINE vec load_piece(const Share* share, long s, bool whole) {
  const long piece = s * TEAM + share->member;
  const long count = count_of(share, piece);
  const vec x = load(share->x, ACROSS ? piece : 0, ACROSS ? 0 : piece * W, count, whole);
  if (ACROSS || whole || count >= W) return x;
  Lanes index;
  UNROLL
  for (int lane = 0; lane < W; ++lane) index.at[lane] = lane;
  return PICK(index.all < (real)count, x, (vec)(-INFINITY));
}

INLINE void store_piece(const Share* share, long s, bool whole, vec y) {
  const long piece = s * TEAM + share->member;
  store(y, share->y, ACROSS ? piece : 0, ACROSS ? 0 : piece * W, count_of(share, piece),
        whole && !RAGGED);
}

// Narrows a share to its row's whole pieces. Returns whether this thread has a number outside them,
// and sets its place.
INLINE bool cut_ends(Share* share, long* place) {
  const int head =
      (int)min((long)((0 - (size_t)share->x.data) / part_bytes(share->x) % W), share->count);
  const long left = share->count - head;
  share->x = moved(share->x, 0, head);
  share->y = moved(share->y, 0, head);
  share->x.row = 0;
  share->count = left / W * W;
  const int after = share->member - head;
  *place = after < 0 ? after : share->count + after;
  return after < left % W;
}

INLINE vec load_end(const Share* share, bool exists, long place) {
  Lanes lanes;
  lanes.all = (vec)(-INFINITY);
  if (exists) lanes.at[0] = load_part(share->x, 0, place, 0);
  return lanes.all;
}

// It passes over a NaN in x, which the sum then meets.
INLINE vec greater_of(vec x, vec peak) {
#if IS_CUDA
  return fmax(x, peak);
#else
  return PICK(x > peak, x, peak);
#endif
}

INLINE vec folded_peak(vec x) {
  UNROLL
  for (int bit = W / 2; bit > 0; bit /= 2) x = greater_of(exchanged(x, bit), x);
  return x;
}

INLINE vec raised(vec peak, vec x) { return greater_of(FOLDS_EARLY ? folded_peak(x) : x, peak); }
INLINE vec folded(vec terms) { return FOLDS_EARLY ? summed(terms) : terms; }

// For a logarithm, terms at the peak are only counted, so that the others keep their precision.
// Returns what the last pass needs of x.
INLINE vec add_piece(Sum* sum, vec* peaks, vec x, vec peak, long s) {
  const vec term = lifted_exp(x, peak);
  if (LOGARITHM) *peaks += folded(PICK(x - peak == 0, (vec)1, (vec)0));
  add_term(sum, folded(LOGARITHM ? PICK(x - peak == 0, (vec)0, term) : term), s);
  return LOGARITHM ? x : term;
}

#include "softmax_teams.*"

KERNEL {
  SHARED vec room[ROOM];
  const Place at = PLACE;
  Share share;
  share.member = ACROSS ? THREAD / GY : THREAD % TEAM;
  const int team = ACROSS ? THREAD % GY : THREAD / TEAM;
  for (int first = 0; first < (TEAM > 1 ? 1 : at.rows); first += GY * TEAM_ROWS) {
    const int i = first + team * TEAM_ROWS;
    share.x = ACROSS ? transposed(moved(at.a, at.i + i, 0)) : moved(at.a, at.i + i, 0);
    share.y = ACROSS ? transposed(moved(at.c, at.i + i, 0)) : moved(at.c, at.i + i, 0);
    share.count = ACROSS ? at.rows - i : call.n;
    long end = 0;
    const bool has_end = RAGGED && i < at.rows && cut_ends(&share, &end);
    const long all = i >= at.rows ? 0 : ACROSS ? call.n : CEIL_DIV(share.count, W);
    const long pieces = CEIL_DIV(all - share.member, TEAM);
    const bool plain = RAGGED || (has_whole_runs(share.x) && has_whole_runs(share.y));
    const long wholes = !plain    ? 0
                        : !ACROSS ? min(CEIL_DIV(share.count / W - share.member, TEAM), pieces)
                        : share.count >= W ? pieces
                                           : 0;

    vec kept[KEEP];
    const vec other = load_end(&share, has_end, end);
    vec peak = RAGGED ? raised((vec)(-INFINITY), other) : (vec)(-INFINITY);
#if KEEP > 32
    MOVE_KEPT(peak = raised(peak, kept[s] = load_piece(&share, s, whole)));
#else
    // With no branch between them, all of these loads are under way at once.
    if (KEPT > 0) {
      UNROLL
      for (int s = 0; s < KEEP; ++s)
        peak = raised(peak, kept[s] = load_piece(&share, s < KEPT ? s : 0, true));
    }
#endif
    MOVE_OTHERS(peak = raised(peak, load_piece(&share, s, whole)));
    if (!ACROSS && !FOLDS_EARLY) peak = folded_peak(peak);
    peak = team_peak(peak, room, share.member);
    if (call.zero_masked_rows) peak = PICK(peak == -INFINITY, (vec)0, peak);

    Sum sum = {(vec)0, (vec)0, (vec)0};
    vec peaks = (vec)0;
    FOR_EACH_KEPT
    kept[s] = add_piece(&sum, &peaks, kept[s], peak, s);
    MOVE_OTHERS(add_piece(&sum, &peaks, load_piece(&share, s, whole), peak, s));
    if (has_end) add_piece(&sum, &peaks, other, peak, 0);
    settle(&sum);
    if (!ACROSS && !FOLDS_EARLY) {
      sum.high = summed(sum.high);
      sum.low = summed(sum.low);
      peaks = summed(peaks);
    }
    team_sum(&sum, &peaks, room, share.member);

    // Only a masked row has no term at its peak.
#if LOGARITHM
    const vec logarithm = log1p(peaks - 1 + sum.high * (1 / LIFTED_ONE));
#define RESULT(x) PICK(peaks + sum.high == 0, (vec)0, (x)-peak - logarithm)
    MOVE_KEPT(store_piece(&share, s, whole, RESULT(kept[s])));
    MOVE_OTHERS(store_piece(&share, s, whole, RESULT(load_piece(&share, s, whole))));
    if (has_end) store_run(RESULT(other), share.y, 0, end, 1);
#else
    const vec factor = PICK(sum.high == 0, (vec)0, reciprocal(sum.high));
    MOVE_KEPT(store_piece(&share, s, whole, kept[s] * factor));
    MOVE_OTHERS(
        store_piece(&share, s, whole, lifted_exp(load_piece(&share, s, whole), peak) * factor));
    if (has_end) store_run(lifted_exp(other, peak) * factor, share.y, 0, end, 1);
#endif
  }
}
