// Products on a CPU device: a group is one thread, with no barrier. For each KC of K it packs its
// block of B, and then strips of A, into private memory, and multiplies them in a tile of RM rows
// of NV vectors. Its tile of C is at most MC rows of NC reals.
#include "products.cl"
#include "quantized.cl"

#define TILE_ROWS (RM / PARTS)
#define TILE_COLS (NV * RUN)
#define PANELS CEIL_DIV(NC, NV* W)
// Whole tiles, and whole squares for `transpose`.
#define STRIP (TILE_ROWS * RUN)
// A vector more than a row of the strip needs, so that rows do not share cache sets.
#define A_PITCH (KC / RUN + 1)

// Vector v of a row goes to to[row * pitch + v / span * span_pitch + v % span]. Zeros fill it up to
// `padded_rows` rows of `vectors`.
INLINE void pack(vec* to, int pitch, int span, int span_pitch, Matrix from, int rows, int cols,
                 int padded_rows, int vectors) {
#define TARGET(row, v) to[(row)*pitch + (uint)(v) / span * span_pitch + (uint)(v) % span]
  if (RUN > 1 && from.col != 1 && from.row == 1) {
    for (int v = 0; v < vectors; ++v) {
      for (int row = 0; row < padded_rows; row += RUN) {
        vec square[RUN];
        load_square(square, from, row, v * RUN, rows - row, cols - v * RUN);
        UNROLL
        for (int r = 0; r < RUN; ++r) TARGET(row + r, v) = square[r];
      }
    }
    return;
  }
  const int whole = has_whole_runs(from) ? cols / (RUN * span) * span : 0;
  for (int row = 0; row < padded_rows; ++row) {
    int v = 0;
    for (; row < rows && v < whole; v += span) {
      UNROLL
      for (int s = 0; s < span; ++s) (&TARGET(row, v))[s] = load_whole(from, row, (v + s) * RUN);
    }
    NO_UNROLL
    for (; v < vectors; ++v)
      TARGET(row, v) = load_run(from, row, v * RUN, row < rows ? cols - v * RUN : 0);
  }
}

INLINE void pack_b(vec* to, const Call* call, const Place* at, long k, int depth, int panels) {
#if QUANTIZED
  for (int v = 0; v < panels * NV; ++v) {
    const long j = at->j + (v * W < at->cols ? v * W : 0);
    for (int first = 0; first < depth; first += 32) {
      Decoded decoded;
      decode(&decoded, call, at->b, j, k + first);
      vec* column = to + (v / NV * KC + first) * NV + v % NV;
      FOR_EACH_WEIGHT (UNROLL_ON_GPU) column[i * NV] = WEIGHT(&decoded);
    }
  }
#else
  pack(to, NV, NV, KC * NV, moved(at->b, k, at->j), depth, (int)at->cols, depth, panels * NV);
#endif
}

INLINE void add_term(vec* sums, const real* a, const vec* b) {
  UNROLL
  for (int r = 0; r < RM; ++r) {
    const vec factor = (vec)a[r / PARTS * A_PITCH * W + r % PARTS];
    UNROLL
    for (int v = 0; v < NV; ++v) sums[r * NV + v] = multiply_add(factor, b[v], sums[r * NV + v]);
  }
}

// Adds a chunk of K to a tile's totals, or starts them with it.
INLINE void multiply(const Call* call, vec* totals, bool starts, const real* a, const vec* b,
                     int depth) {
  vec sums[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) sums[i] = (vec)0;
  NO_UNROLL
  for (; depth >= STEPS; depth -= STEPS, a += STEPS * PARTS, b += STEPS * NV) {
    UNROLL
    for (int k = 0; k < STEPS; ++k) add_term(sums, a + k * PARTS, b + k * NV);
  }
  NO_UNROLL
  for (; depth > 0; --depth, a += PARTS, b += NV) add_term(sums, a, b);
  vec runs[TILE_ROWS * NV];
  UNROLL
  for (int i = 0; i < TILE_ROWS * NV; ++i)
    runs[i] = merged(call, sums + i / NV * PARTS * NV + i % NV, NV);
  if (!starts) {
    UNROLL
    for (int i = 0; i < TILE_ROWS * NV; ++i) runs[i] += totals[i];
  }
  UNROLL
  for (int i = 0; i < TILE_ROWS * NV; ++i) totals[i] = runs[i];
}

KERNEL {
  vec b_block[PANELS * KC * NV];
  vec a_strip[STRIP * A_PITCH];
  vec all_totals[CEIL_DIV(MC, TILE_ROWS) * PANELS * TILE_ROWS * NV];
  const Place at = PLACE;
  if (is_idle(&at)) return;
  const int panels = CEIL_DIV((int)at.cols, TILE_COLS);
  const bool plain = (call.beta[0] | call.beta[1]) == 0 && has_whole_runs(moved(at.c, at.i, at.j));
  for (long k = 0; k < call.k; k += KC) {
    const int depth = (int)min(call.k - k, (long)KC);
    pack_b(b_block, &call, &at, k, depth, panels);
    vec* totals = all_totals;
    for (int first = 0; first < at.rows; first += STRIP) {
      const int rows = min((int)at.rows - first, STRIP);
      pack(a_strip, A_PITCH, 1, 1, moved(at.a, at.i + first, k), rows, depth,
           CEIL_DIV(rows, TILE_ROWS) * TILE_ROWS, CEIL_DIV(depth, RUN));
      for (int row = 0; row < rows; row += TILE_ROWS) {
        for (int panel = 0; panel < panels; ++panel) {
          multiply(&call, totals, k == 0, (const real*)(a_strip + row * A_PITCH),
                   b_block + panel * KC * NV, depth);
          const int i = first + row;
          const int j = panel * TILE_COLS;
          const bool ends = k + KC >= call.k;
          if (ends && plain && j + TILE_COLS <= at.cols) {
            NO_UNROLL
            for (int r = 0; r < min(rows - row, TILE_ROWS); ++r) {
              UNROLL
              for (int v = 0; v < NV; ++v)
                store_whole(times(call.alpha, totals[r * NV + v]), at.c, at.i + i + r,
                            at.j + j + v * RUN);
            }
          } else if (ends) {
            finish_tile(&call, &at, i, j, totals, TILE_ROWS, NV, RUN);
          }
          // With one chunk, every tile can use the same place.
          if (call.k > KC) totals += TILE_ROWS * NV;
        }
      }
    }
  }
}
