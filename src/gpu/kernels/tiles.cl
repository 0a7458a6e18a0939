// Products on a GPU. A group of GX by GY threads stages TK of K at a time in local memory: A if
// bit 0 of LOCAL is set, and B if bit 1 is. Each thread has RM rows of NV vectors in registers.
#include "products.cl"
#include "quantized.cl"

#define THREAD_ROWS (RM / PARTS)
// The tile's sides, and the staged rows' lengths, in vectors.
#define A_VECTORS (GY * RM / W)
#define B_VECTORS (GX * NV)
#define A_PITCH (A_VECTORS + PAD)
#define B_PITCH (B_VECTORS + PAD)

// One run of a block of TK rows of `vectors`. Neighbouring pieces lie side by side in memory: along
// its rows, or along its columns if `from` has been `turned`.
INLINE void stage_piece(__local vec* to, int pitch, int vectors, Matrix from, bool turned,
                        int piece, int depth, int cols, bool whole) {
  const int line = turned ? piece / (TK / RUN) : piece / vectors;
  const int start = (turned ? piece % (TK / RUN) : piece % vectors) * RUN;
  const int count = turned ? (line < cols ? depth : 0) : (line < depth ? cols : 0);
  Lanes run;
  run.all = load(from, line, start, count - start, whole);
  if (turned) {
    __local real* first = (__local real*)(to + start * pitch) + line * PARTS;
    UNROLL
    for (int lane = 0; lane < W; ++lane)
      first[lane / PARTS * pitch * W + lane % PARTS] = run.at[lane];
  } else {
    to[line * pitch + start / RUN] = run.all;
  }
}

// Copies up to TK of `left` rows of `cols` numbers, and fills up with zeros.
INLINE void stage(__local vec* to, int pitch, int vectors, Matrix from, long left, long cols) {
  const bool turned = RUN > 1 && from.col != 1 && from.row == 1;
  if (turned) from = transposed(from);
  const int depth = (int)min(left, (long)TK);
  if (depth == TK && cols == vectors * RUN && has_whole_runs(from)) {
    UNROLL
    for (int first = 0; first < TK * vectors; first += THREADS) {
      if (TK * vectors % THREADS == 0 || first + THREAD < TK * vectors)
        stage_piece(to, pitch, vectors, from, turned, first + THREAD, depth, (int)cols, true);
    }
  } else {
    NO_UNROLL
    for (int piece = THREAD; piece < TK * vectors; piece += THREADS)
      stage_piece(to, pitch, vectors, from, turned, piece, depth, (int)cols, false);
  }
}

INLINE void stage_b(__local vec* to, const Call* call, const Place* at, long k) {
#if QUANTIZED
  // A thread takes four weights of W rows. Neighbours take the same four, and so decode alike.
  for (int piece = THREAD; piece < 8 * B_VECTORS; piece += THREADS) {
    const int v = piece % B_VECTORS;
    const int word = piece / B_VECTORS;
    Decoded decoded;
    decode_word(&decoded, call, at->b, at->j + (v * W < at->cols ? v * W : 0), k, word);
    UNROLL
    for (int byte = 0; byte < 4; ++byte)
      to[(4 * word + byte) * B_PITCH + v] = weight_of(&decoded, 0, 0, 8 * byte);
  }
#else
  stage(to, B_PITCH, B_VECTORS, moved(at->b, k, at->j), call->k - k, at->cols);
#endif
}

KERNEL {
  SHARED vec a_tile[LOCAL & 1 ? TK * A_PITCH : 1];
  SHARED vec b_tile[LOCAL & 2 ? TK * B_PITCH : 1];
  const Place at = PLACE;
  if (is_idle(&at)) return;
#ifdef SHORTCUT
  if (SHORTCUT(&call, &at)) return;
#endif
  const int x = THREAD % GX;
  const int y = THREAD / GX;
  vec sums[RM * NV];
  UNROLL
  for (int i = 0; i < RM * NV; ++i) sums[i] = (vec)0;

  for (long k = 0; k < call.k; k += TK) {
    if (LOCAL & 1)
      stage(a_tile, A_PITCH, A_VECTORS, transposed(moved(at.a, at.i, k)), call.k - k, at.rows);
    if (LOCAL & 2) stage_b(b_tile, &call, &at, k);
    BARRIER();
    NO_UNROLL
    for (int first = 0; first < TK; first += STEPS) {
      UNROLL
      for (int term = first; term < first + STEPS; ++term) {
        const bool exists = k + term < call.k;
        vec b[NV];
        UNROLL
        for (int v = 0; v < NV; ++v) {
          const int j = (v * GX + x) * RUN;
          b[v] = LOCAL & 2 ? b_tile[term * B_PITCH + v * GX + x]
                           : load_run(at.b, k + term, at.j + j, exists ? at.cols - j : 0);
        }
        UNROLL
        for (int r = 0; r < RM; ++r) {
          const int i = y * THREAD_ROWS + r / PARTS;
          real a = 0;
          if (LOCAL & 1) {
            a = ((__local real*)(a_tile + term * A_PITCH))[y * RM + r];
          } else if (exists && i < at.rows) {
            a = load_part(at.a, at.i + i, k + term, r % PARTS);
          }
          UNROLL
          for (int v = 0; v < NV; ++v)
            sums[r * NV + v] = multiply_add((vec)a, b[v], sums[r * NV + v]);
        }
      }
    }
    BARRIER();
  }

  vec runs[THREAD_ROWS * NV];
  UNROLL
  for (int i = 0; i < THREAD_ROWS * NV; ++i)
    runs[i] = merged(&call, sums + i / NV * PARTS * NV + i % NV, NV);
  finish_tile(&call, &at, y * THREAD_ROWS, x * RUN, runs, THREAD_ROWS, NV, GX * RUN);
}
