// Activations times quantized weights on tensor cores, with no weight rounded. The codes are exact
// in the 16-bit type NARROW, and each scale multiplies the f32 sum of its own part.
//
// A warp has 8 * RM rows and 32 * NV columns, and a group has GY by GX warps. For each TK of K, the
// group decodes its weights into bytes in shared memory, and meanwhile copies the next ones there.
//
// The activations are at own[0], as PLANES that add up to them (planes.cu). Their rows are own[1]
// bytes apart, and the planes own[2]. Each of the groups that share a tile takes own[3] of K, and
// has a C of its own.
#define SPLITS
#include "narrow.cu"
#include "products.cl"
#include "quantized.cl"

#define SIDE (THREAD % 32 / 4)
#define SHARE (THREAD % 4)
#define ROWS (8 * RM * GY)
#define VECTORS (8 * NV * GX)
#define TILE_PARTS (TK / SCALE_SPAN)
// The words of a part that one thread takes, and a pitch that keeps them in different banks.
#define OWN_WORDS (SCALE_SPAN / 16)
#define PITCH (VECTORS + 2 / OWN_WORDS)
#define RAW_SPAN (TK > BLOCK_SIZE ? TK : BLOCK_SIZE)
#define RAW_PANEL_BYTES (RAW_SPAN / BLOCK_SIZE * BLOCK_BYTES * PANEL_ROWS)

// What stands for a code of zero in shared memory.
#define MIDDLE (HAS_MIN ? 64 : SIGNED_CODES ? 128 : ZERO)
#define ONES (NARROW == F16 ? 0x3C003C00u : 0x3F803F80u)

struct alignas(8 * OWN_WORDS) Terms {
  uint pairs[2 * OWN_WORDS];
};

struct Tile {
  uvec codes[TK / 4][PITCH];
  vec scales[TILE_PARTS][VECTORS];
  // A weight is scale * (code - MIDDLE) + rest.
  vec rests[HAS_MIN ? TILE_PARTS : 1][HAS_MIN ? VECTORS : 1];
  Terms activations[2][PLANES][TILE_PARTS][ROWS][4];
  // The packed panels' blocks, if it COPIES them.
  uvec raw[COPIES ? VECTORS / 8 : 1][COPIES ? RAW_PANEL_BYTES / 16 : 1];
};

// The last row stands in for any beyond the edge. Panels beyond it keep whatever they held.
INLINE void start_copies(Tile* tile, const Call* call, const Place* at, uint k, uint end) {
  const uchar* first = (const uchar*)call->own[0] + at->i * call->own[1] + 2L * k;
  const int pieces = SCALE_SPAN / 8;
  UNROLL
  for (int turn = 0; turn < CEIL_DIV(ROWS * TK / 8, THREADS); ++turn) {
    const uint piece = turn * THREADS + THREAD;
    const uint term = piece / (pieces * ROWS) * SCALE_SPAN + piece % pieces * 8;
    const uchar* from = first +
                        (ulong)min(piece / pieces % ROWS, (uint)at->rows - 1) * (uint)call->own[1] +
                        2 * term;
    UNROLL
    for (int plane = 0; plane < PLANES; ++plane) {
      if (term < min(end - k, (uint)TK))
        start_copy((uvec*)tile->activations[k / TK % 2][plane] + piece,
                   from + plane * call->own[2]);
    }
  }
#if COPIES
  if (k % RAW_SPAN != 0) return;
  // In pieces of 16 bytes.
  const uint block = BLOCK_BYTES * PANEL_ROWS / 16;
  const uint left = (end - k) / BLOCK_SIZE * block - THREAD % 32;
  const uvec* blocks = (const uvec*)at->b.data + k / BLOCK_SIZE * block + THREAD % 32;
  UNROLL
  for (int turn = 0; turn < CEIL_DIV(NV, GY); ++turn) {
    const uint panel = turn * GX * GY + THREAD / 32;
    if (panel >= VECTORS / 8 || 32 * panel >= at->cols) break;
    const uvec* from =
        blocks + (ulong)((uint)(at->j / 32) + panel) * ((uint)call->k / BLOCK_SIZE * block);
    uvec* to = tile->raw[panel] + THREAD % 32;
    UNROLL
    for (int piece = 0; piece < RAW_PANEL_BYTES / 16; piece += 32) {
      if (piece + THREAD % 32 < RAW_PANEL_BYTES / 16 && piece < (int)left)
        start_copy(to + piece, from + piece);
    }
  }
#endif
}

INLINE void decode_tile(Tile* tile, const Call* call, const Place* at, uint k, uint end) {
  NO_UNROLL
  for (uint item = THREAD; item < min(end - k, (uint)TK) / 32 * VECTORS; item += THREADS) {
    const uint v = item % VECTORS;
    const uint step = item / VECTORS;
    const uint first = k + 32 * step;
#if COPIES
    const Block block = {
        (const uchar*)tile->raw[v / 8] + first % RAW_SPAN / BLOCK_SIZE * BLOCK_BYTES * PANEL_ROWS,
        (int)(v % 8 * W), 0};
#else
    const Block block =
        block_at(call, at->b, at->j + (v * W < at->cols ? v * W : 0), first / BLOCK_SIZE);
#endif
    Decoded decoded;
    decode_part(&decoded, block, first % BLOCK_SIZE);
    UNROLL
    for (int part = 0; part < 32 / SCALE_SPAN; ++part) {
      const vec scale = tile->scales[step * (32 / SCALE_SPAN) + part][v] = decoded.scales[part];
      uvec shift = 0;
#if HAS_MIN
      // Codes count from the one that is nearest to a weight of zero. Otherwise the two terms could
      // cancel, and leave an error that is large beside the weight.
      vec zero;
      UNROLL
      for (int n = 0; n < W; ++n)
        zero.at[n] = fmin(fmax(decoded.mins[part].at[n] * rough_reciprocal(scale.at[n]), 0.0f),
                          (1 << CODE_BITS) - 1.0f) +
                     0x1p23f;
      tile->rests[step * (32 / SCALE_SPAN) + part][v] =
          fma(zero - 0x1p23f, scale, -decoded.mins[part]);
      shift = ((uvec)MIDDLE - (AS(uint, zero) & 63u)) * 0x01010101u;
#endif
      UNROLL
      for (int word = part * SCALE_SPAN / 4; word < (part + 1) * SCALE_SPAN / 4; ++word) {
        const bool flips = SIGNED_CODES && !FLOAT_CODES;
        tile->codes[8 * step + word][v] =
            flips ? decoded.codes[word] ^ 0x80808080u : decoded.codes[word] + shift;
      }
    }
  }
}

// Two neighbouring codes of each lane. An integer goes into the mantissa of 2^10 or of 2^7.
INLINE uvec pair_of(uvec word, int half) {
  const uint selector = half == 0 ? 0x4140 : 0x4342;
  uvec pair;
  UNROLL
  for (int n = 0; n < W; ++n) {
    const uint codes = word.at[n];
#if FLOAT_CODES
    pair.at[n] =
        round_pair(float_code(word, 16 * half).at[n], float_code(word, 16 * half + 8).at[n]);
#elif NARROW == F16
    pair.at[n] = fma_pairs(__byte_perm(codes, IN_REGISTER(0x64u), selector), ONES,
                           (0xE400u + MIDDLE) * 0x10001u);
#elif SIGNED_CODES
    // It has room for seven bits. The eighth chooses between taking 256 and 128 away.
    pair.at[n] = fma_pairs(__byte_perm(codes & 0x7F7F7F7Fu, IN_REGISTER(0x43u), selector), ONES,
                           __byte_perm(~codes & 0x80808080u, IN_REGISTER(0xC3u), selector));
#else
    pair.at[n] = fma_pairs(__byte_perm(codes, IN_REGISTER(0x43u), selector), ONES,
                           (0xC300u + MIDDLE) * 0x10001u);
#endif
  }
  return pair;
}

// Sums 2r and 2r + 1 of each vector are for rows 2 * SHARE and the next of the r-th eight.
INLINE void add_part(vec (*sums)[NV], const Tile* tile, int buffer, int part, int row, int vector) {
  uint weights[NV][W][2 * OWN_WORDS];
  vec scales[NV];
  vec rests[NV];
  UNROLL
  for (int v = 0; v < NV; ++v) {
    scales[v] = tile->scales[part][vector + 8 * v];
    if (HAS_MIN) rests[v] = tile->rests[part][vector + 8 * v];
    UNROLL
    for (int i = 0; i < 2 * OWN_WORDS; ++i) {
      const uvec pairs =
          pair_of(tile->codes[(4 * part + SHARE) * OWN_WORDS + i / 2][vector + 8 * v], i % 2);
      UNROLL
      for (int n = 0; n < W; ++n) weights[v][n][i] = pairs.at[n];
    }
  }
  UNROLL
  for (int r = 0; r < RM; ++r) {
    Terms x[PLANES];
    UNROLL
    for (int plane = 0; plane < PLANES; ++plane)
      x[plane] = tile->activations[buffer][plane][part][row + 8 * r + SIDE][SHARE];
    // The smallest plane comes first.
    const auto add_planes = [&](float* c, const uint* first, const uint* second) {
      UNROLL
      for (int i = PLANES * OWN_WORDS - 1; i >= 0; --i)
        add_16(c, first + i % OWN_WORDS * 2, second + i % OWN_WORDS * 2,
               x[i / OWN_WORDS].pairs + i % OWN_WORDS * 2);
    };
    float totals[4] = {0, 0, 0, 0};
    const uint ones[4] = {ONES, ONES, ONES, ONES};
    if (HAS_MIN) add_planes(totals, ones, ones);
    UNROLL
    for (int column = 0; column < NV * W; column += 2) {
      const int v = column / W;
      float c[4] = {0, 0, 0, 0};
      add_planes(c, weights[v][column % W], weights[v][column % W + 1]);
      UNROLL
      for (int i = 0; i < 4; ++i) {
        const int n = column % W + i / 2;
        float& sum = sums[2 * r + i % 2][v].at[n];
        if (HAS_MIN) sum = fma(totals[i % 2], rests[v].at[n], sum);
        sum = fma(c[i], scales[v].at[n], sum);
      }
    }
  }
}

// A run of C as `qdot` makes it. Codes, planes and scales apart can give an infinity or a NaN that
// the product does not have.
INLINE vec remade(const Call* call, const Place* at, int i, int j, uint first, uint end) {
  vec sum = 0;
  NO_UNROLL
  for (uint k = first; k < end; k += 4) {
    Decoded decoded;
    decode_word(&decoded, call, at->b, at->j + j, k / 32 * 32, k / 4 % 8);
    UNROLL
    for (int byte = 0; byte < 4; ++byte)
      sum = fma(load_part(at->a, at->i + i, k + byte, 0), weight_of(&decoded, 0, 0, 8 * byte), sum);
  }
  return sum;
}

KERNEL {
  SHARED Tile tile;
  Place at = PLACE;
  at.c = moved(at.c, at.split * call.m, 0);
  const uint first = at.split * call.own[3];
  const uint end = min(first + call.own[3], call.k);
  const int row = THREAD / (32 * GX) * 8 * RM;
  const int vector = THREAD / 32 % GX * 8 * NV + SIDE;
  vec sums[2 * RM][NV];
  UNROLL
  for (int i = 0; i < 2 * RM * NV; ++i) sums[i / NV][i % NV] = 0;

  start_copies(&tile, &call, &at, first, end);
  NO_UNROLL
  for (uint k = first; k < end; k += TK) {
    finish_copies();
    BARRIER();
    decode_tile(&tile, &call, &at, k, end);
    BARRIER();
    if (k + TK < end) start_copies(&tile, &call, &at, k + TK, end);
    NO_UNROLL
    for (int part = 0; part < min(end - k, (uint)TK) / SCALE_SPAN; ++part)
      add_part(sums, &tile, k / TK % 2, part, row, vector);
  }

  vec runs[2 * RM * NV];
  UNROLL
  for (int i = 0; i < 2 * RM * NV; ++i) runs[i] = sums[i / NV][i % NV];
  NO_UNROLL
  for (int run = 0; run < 2 * RM * NV; ++run) {
    const int i = row + run / (2 * NV) * 8 + 2 * SHARE + run / NV % 2;
    const int j = (vector + run % NV * 8) * W;
    if (i >= at.rows || j >= at.cols) continue;
    vec sum = runs[run];
    const vec spoilt = summed(sum - sum);
    if (spoilt.at[0] != 0) sum = remade(&call, &at, i, j, first, end);
    finish_run(&call, &at, i, j, W, sum);
  }
}
