// Decodes quantized weights, a row to each lane. format.h has the format's own part, and
// gpu/weights.hpp the layout when they are PACKED.
#include "format.h"
#include "matrices.cl"

#ifdef BLOCK_SIZE
#define QUANTIZED 1

// One block of W neighbouring rows.
typedef struct {
  const __global uchar* data;
  // Packed: the first row's place in its panel. Otherwise the last lane that has a row, and the
  // bytes between rows.
  int lane;
  long pitch;
} Block;

// Block `index` of the rows of W from j on, where j is a multiple of W and under N.
INLINE Block block_at(const Call* call, Matrix b, long j, long index) {
  Block block;
#if PACKED
  block.pitch = 0;
  block.lane = (int)((ulong)j % PANEL_ROWS);
  block.data =
      b.data + ((j - block.lane) * (call->k / BLOCK_SIZE) + index * PANEL_ROWS) * BLOCK_BYTES;
#else
  block.pitch = b.col / BLOCK_SIZE * BLOCK_BYTES;
  block.lane = (int)min(call->n - j, (long)W) - 1;
  block.data = b.data + j * block.pitch + index * BLOCK_BYTES;
#endif
  return block;
}

#if PACKED
INLINE uvec word_of(Block block, int i) {
  return WHOLE(uint, block.data + 4 * (i * PANEL_ROWS + block.lane));
}

INLINE VECTOR(ushort) short_of(Block block, int i) {
  const __global uchar* head =
      block.data + 4 * WORDS * PANEL_ROWS + HEAD_BYTES * (i * PANEL_ROWS + block.lane);
  return HEAD_BYTES == 1 ? CONVERT(ushort, WHOLE(uchar, head)) : WHOLE(ushort, head);
}
#else
struct __attribute__((packed)) UnalignedWord {
  uint bits;
};

// Blocks are aligned only as far as their size is. A decoder has up to 2000 of these reads inlined,
// and PoCL takes half a minute to compile them if each is four loads.
INLINE uint read_word(const __global uchar* at) {
  if (IS_CPU) return ((const __global struct UnalignedWord*)at)->bits;
  if (BLOCK_BYTES % 2 != 0) return at[0] | (uint)at[1] << 8 | (uint)at[2] << 16 | (uint)at[3] << 24;
  if (BLOCK_BYTES % 4 == 0) return *(const __global uint*)at;
  return ((const __global ushort*)at)[0] | (uint)((const __global ushort*)at)[1] << 16;
}

INLINE uvec word_of(Block block, int i) {
  Lanes_uint lanes;
  UNROLL
  for (int lane = 0; lane < W; ++lane)
    lanes.at[lane] = read_word(block.data + min(lane, block.lane) * block.pitch + WORDS_AT + 4 * i);
  return lanes.all;
}

INLINE VECTOR(ushort) short_of(Block block, int i) {
  Lanes_ushort lanes;
  UNROLL
  for (int lane = 0; lane < W; ++lane) {
    const __global uchar* head =
        block.data + min(lane, block.lane) * block.pitch + HEADS_AT + 2 * i;
    lanes.at[lane] = HEAD_BYTES == 1 ? *head : *(const __global ushort*)head;
  }
  return lanes.all;
}
#endif

INLINE uvec head_of(Block block, int i) { return CONVERT(uint, short_of(block, i)); }
INLINE vec scale_of(Block block, int i) { return widen_halves(short_of(block, i)); }
INLINE vec to_float(uvec lanes) { return CONVERT(float, AS(int, lanes)); }
INLINE vec with_bits(uvec lanes) { return AS(float, lanes); }
INLINE vec from_half(uvec lanes) { return widen_halves(CONVERT(ushort, lanes)); }

#ifdef CODE_BOOK
TABLE_MEMORY uint code_book[] = {CODE_BOOK};

INLINE uvec gather(uvec indices) {
  Lanes_uint lanes;
  lanes.all = indices;
  UNROLL
  for (int lane = 0; lane < W; ++lane) lanes.at[lane] = code_book[lanes.at[lane]];
  return lanes.all;
}
#endif

#ifdef TABLE
// Each byte, 0 to 15, becomes that entry.
INLINE uvec look_up(uvec indices) {
  const int table[16] = {TABLE};
#if IS_CUDA
  uint words[4] = {0, 0, 0, 0};
  UNROLL
  for (int i = 0; i < 16; ++i) words[i / 4] |= (uint)(table[i] & 255) << i % 4 * 8;
  const uvec nibbles = permuted(indices | indices >> 4, 0, 0x20);
  return permuted(permuted(words[0], words[1], nibbles & 0x7777u),
                  permuted(words[2], words[3], nibbles & 0x7777u),
                  (nibbles >> 1 & 0x4444u) | 0x3210u);
#else
  // Every bit of it in turn halves the entries in question.
  uvec entries[16];
  UNROLL
  for (int i = 0; i < 16; ++i) entries[i] = (uvec)((uint)(table[i] & 255) * 0x01010101u);
  UNROLL
  for (int bit = 0; bit < 4; ++bit) {
    const uvec ones = indices >> bit & 0x01010101u;
    const uvec mask = (ones << 8) - ones;
    UNROLL
    for (int i = 0; i < 8; ++i) {
      if (i < 8 >> bit)
        entries[i] = entries[2 * i] ^ ((entries[2 * i] ^ entries[2 * i + 1]) & mask);
    }
  }
  return entries[0];
#endif
}
#endif

// 32 weights of each row: a code is a byte, and a weight scale * code - min.
typedef struct {
  uvec codes[8];
  vec scales[32 / SCALE_SPAN];
  vec mins[32 / SCALE_SPAN];
} Decoded;

// Those from weight `first` of the block on, a multiple of 32.
INLINE void decode_part(Decoded* out, Block block, int first) {
#define WANTS_WORD(i) true
#define WANTS_PART(i) true
#define SLOT(i) i
  switch (first) { DECODE_CASES }
#undef WANTS_WORD
#undef WANTS_PART
#undef SLOT
}

// Only word `word` of the codes of weights k to k + 31, with its scale and min. They come first.
INLINE void decode_word(Decoded* out, const Call* call, Matrix b, long j, long k, int word) {
  const Block block = block_at(call, b, j, (ulong)k / BLOCK_SIZE);
  out->codes[0] = (uvec)0;
  out->scales[0] = out->mins[0] = (vec)0;
#define WANTS_WORD(i) (word == i)
#define WANTS_PART(i) (4 * word / SCALE_SPAN == i)
#define SLOT(i) 0
  switch ((int)((ulong)k % BLOCK_SIZE)) { DECODE_CASES }
}

// Weights k to k + 31 of the rows from j on.
INLINE void decode(Decoded* out, const Call* call, Matrix b, long j, long k) {
  decode_part(out, block_at(call, b, j, (ulong)k / BLOCK_SIZE), (int)((ulong)k % BLOCK_SIZE));
}

// Over the 32 weights: `i` is each one's place, and `part` its scale's. Where the words are
// unrolled, a compiler may make all the weights before it uses any, and spill them.
#define FOR_EACH_WEIGHT(over_words)                                                                \
  UNROLL                                                                                           \
  for (int part = 0; part < 32 / SCALE_SPAN; ++part)                                               \
    over_words for (long word = part * SCALE_SPAN / 4; word < (part + 1) * SCALE_SPAN / 4; ++word) \
        UNROLL                                                                                     \
  for (long byte = 0, i = 4 * word; byte < 4; ++byte, ++i)
#define WEIGHT(decoded) weight_of(decoded, part, word, (int)byte * 8)

// Of the 8-bit float at `bit`. As an f16 it is 256 times smaller. The code of NaN alone carries
// into bit 7.
INLINE vec float_code(uvec word, int bit) {
  const uvec code = word >> bit;
  const uvec low = code & 127u;
  return from_half((code & 128u) << 8 | low << 7 | ((low + 1u) & 128u) << 7) * 256.0f;
}

// The exact value, as dequantizing gives it.
INLINE vec weight_of(const Decoded* decoded, int part, long index, int bit) {
  const uvec word = decoded->codes[index];
  const vec scale = decoded->scales[part];
#if FLOAT_CODES
  return float_code(word, bit) * scale;
#elif IS_CUDA
  // Its conversion of integers is slow, so the code goes into the mantissa of 2^7 or 2^23. A scale
  // has few enough bits that its product with 128 + ZERO is exact.
  if (!SIGNED_CODES && !HAS_MIN)
    return fma(with_bits(permuted(word, IN_REGISTER(0x43000000u), 0x7044 | bit << 5)), scale,
               scale * -(128 + ZERO));
  const uvec bits = permuted(SIGNED_CODES ? word ^ 0x80808080u : word, IN_REGISTER(0x4B000000u),
                             0x7440 | bit / 8);
  if (SIGNED_CODES) return (with_bits(bits) - (0x1p23f + 128)) * scale;
  return fma(with_bits(bits) - 0x1p23f, scale, -decoded->mins[part]);
#else
  if (SIGNED_CODES) return CONVERT(float, AS(int, word << (24 - bit)) >> 24) * scale;
  const vec less = -decoded->mins[part];
  if (bit == 24) return fma(to_float(word >> 24), scale, less);
  // The code stays where it is, and the scale makes up for that.
  return fma(to_float(word & 255u << bit), scale * (1.0f / (1 << bit)), less);
#endif
}
#else
#define QUANTIZED 0
#endif
