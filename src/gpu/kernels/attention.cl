// What prefill.cl and decode.cl share. A row is one query of one head, and a group of threads has
// ROWS rows that share their keys and values. Those pass by KEYS at a time.
//
// A, B and C are q, k and y, the addend has the sinks, and `more` v, the mask and the slopes. Where
// groups share a tile, each leaves its rows' sums in the workspace for merge.cl.
#define SPLITS
#include "exponential.cl"
#include "matrices.cl"

#define HEADS_A_GROUP(call) ((int)(call)->own[0])
#define QUERIES(call) ((call)->own[1])
#define ALL_KEYS(call) ((call)->own[2])
// 0 if it is not causal.
#define WINDOW(call) ((call)->own[3])
#define SCALE(call) real_with_bits((call)->alpha[0])
#define SOFTCAP(call) real_with_bits((call)->own[4])
#define HAS_SINKS(call) ((call)->own[5] & 1)
#define HAS_MASK(call) ((call)->own[5] & 2)
#define HAS_SLOPES(call) ((call)->own[5] & 4)

#define LOWEST (-0x1.fffffep127f)
// A row's sums in the workspace are followed by a vector with its peak and its total.
#define SUMS_PITCH(call) (CEIL_DIV((call)->n, W) + 1)

// Row `row` of q or y, whose batch counts groups.
INLINE Matrix row_of(const Call* call, Matrix x, const Tensor* tensor, int row) {
  const int query = row / HEADS_A_GROUP(call);
  x.data += (row - query * HEADS_A_GROUP(call)) *
            (tensor->batch[call->batch_rank - 1] / HEADS_A_GROUP(call)) * part_bytes(x);
  return moved(x, query, 0);
}

// The elements before this group's matrix of an operand.
INLINE long start_of(const Call* call, const Tensor* tensor, long index) {
  long first = 0;
  for (int axis = (int)call->batch_rank - 1; axis >= 0; index /= call->batch[axis--])
    first += index % call->batch[axis] * tensor->batch[axis];
  return first;
}

// Of keys or values.
typedef struct {
  Matrix x;
  int format;
} Cache;

INLINE int block_bytes(int format) { return format == Q8_0 ? 34 : format == Q4_0 ? 18 : 0; }

INLINE Cache cache_of(const Call* call, const Tensor* tensor, __global uchar* memory, int type,
                      long index) {
  const long first = start_of(call, tensor, index);
  Cache cache = {matrix_of(tensor, memory, type, block_bytes(type) != 0 ? 0 : first), type};
  cache.x.data += first / 32 * block_bytes(type);
  return cache;
}

// As load_run.
INLINE vec load_cached(Cache cache, long key, long j, long count) {
  if (block_bytes(cache.format) == 0) return load_run(cache.x, key, j, count);
  if (count <= 0) return (vec)0;
  const __global ushort* block =
      (const __global ushort*)(cache.x.data +
                               (key * cache.x.row + j) / 32 * block_bytes(cache.format));
  const int first = (int)j % 32;
  Lanes codes;
  UNROLL
  for (int lane = 0; lane < W; ++lane) {
    const int pair =
        block[1 + (cache.format == Q8_0 ? first : first % 16) / 2 + lane / 2] >> lane % 2 * 8;
    codes.at[lane] =
        cache.format == Q8_0 ? ((pair & 255) ^ 128) - 128 : (pair >> first / 16 * 4 & 15) - 8;
  }
  return codes.all * widen_half(block[0]);
}

// Of any real type. The device need not have f64.
INLINE float number_at(const Tensor* tensor, const __global uchar* memory, long at) {
  memory += tensor->offset;
  if (tensor->type == F32) return ((const __global float*)memory)[at];
  if (tensor->type == F16) return widen_half(((const __global ushort*)memory)[at]);
  if (tensor->type == BF16) return as_float((uint)((const __global ushort*)memory)[at] << 16);
  const ulong bits = ((const __global ulong*)memory)[at];
  const long rest = (long)(bits << 1 >> 1);
  const long rounded = min(max((rest - (896L << 52) + (1L << 28)) >> 29, 0L), 0x7F800000L);
  return as_float((uint)(rest > 0x7FF0000000000000L ? 0x7FC00000L : rounded) | (uint)(bits >> 63)
                                                                                   << 31);
}

// What a row sees.
typedef struct {
  long first;
  long end;
  long head;
  // Of its row of the mask.
  long mask;
} Sight;

INLINE Sight sight_of(const Call* call, const Place* at, int row) {
  const int query = row / HEADS_A_GROUP(call);
  const int head = row - query * HEADS_A_GROUP(call);
  const Tensor* mask = &call->more[1];
  Sight sight;
  sight.end =
      WINDOW(call) != 0 ? max(ALL_KEYS(call) - QUERIES(call) + query + 1, 0L) : ALL_KEYS(call);
  sight.first = WINDOW(call) != 0 ? max(sight.end - WINDOW(call), 0L) : 0;
  sight.head = at->index % call->batch[call->batch_rank - 1] * HEADS_A_GROUP(call) + head;
  sight.mask = !HAS_MASK(call)
                   ? 0
                   : start_of(call, mask, at->index) +
                         head * (mask->batch[call->batch_rank - 1] / HEADS_A_GROUP(call)) +
                         query * mask->row;
  return sight;
}

// From q·k. It is -inf for a key that the row does not see, whatever that holds.
INLINE float score_of(const Call* call, const __local Sight* sight, long key, float product,
                      const __global uchar* mask, const __global uchar* slopes) {
  if (key < sight->first || key >= sight->end) return -INFINITY;
  float score = product * SCALE(call);
  if (SOFTCAP(call) != 0) score = SOFTCAP(call) * tanh(score / SOFTCAP(call));
  if (!HAS_MASK(call)) return score;
  const long type = call->more[1].type;
  const long at = sight->mask + key * call->more[1].col;
  if (type == BOOL) return mask[call->more[1].offset + at] != 0 ? score : -INFINITY;
  const float added = number_at(&call->more[1], mask, at);
  if (added <= (type == F16 ? -65504.0f : type == BF16 ? -0x1.fep127f : LOWEST)) return -INFINITY;
  return score + (HAS_SLOPES(call)
                      ? added * number_at(&call->more[2], slopes, sight->head * call->more[2].col)
                      : added);
}

INLINE vec plain_exp(vec x, float peak) { return lifted_exp(x, (vec)peak) * (1 / LIFTED_ONE); }

INLINE float first_lane(vec x) {
  Lanes lanes;
  lanes.all = x;
  return lanes.at[0];
}

#ifdef KEYS
// So many threads share each row's softmax.
#define SOFTENERS (THREADS / ROWS < KEYS / W ? THREADS / ROWS : KEYS / W)
#define SOFTENS (THREAD < ROWS * SOFTENERS)

typedef struct {
  // A block's scores, and then its weights. A key that is not seen has a negative one.
  vec scores[ROWS][KEYS / W + 1];
  Sight sights[ROWS];
  float parts[ROWS][SOFTENERS];
  // For the sums of the earlier blocks.
  float factors[ROWS];
  float peaks[ROWS];
} Rows;

// One softener's.
typedef struct {
  float peak;
  float total;
} Running;

// Also finds this group's keys. The last row stands in for any beyond it.
INLINE Running start_rows(__local Rows* rows, const Call* call, const Place* at,
                          const __global uchar* sinks, long* first, long* end) {
  for (int r = THREAD; r < ROWS; r += THREADS)
    rows->sights[r] = sight_of(call, at, (int)at->i + min(r, (int)at->rows - 1));
  BARRIER();
  const long share =
      CEIL_DIV(rows->sights[ROWS - 1].end - rows->sights[0].first, call->splits * KEYS) * KEYS;
  *first = rows->sights[0].first + at->split * share;
  *end = min(*first + share, rows->sights[ROWS - 1].end);
  Running running = {LOWEST, 0};
  if (SOFTENS && HAS_SINKS(call) && at->split == 0) {
    const float sink =
        number_at(&call->addend, sinks, rows->sights[THREAD / SOFTENERS].head * call->addend.col);
    running.peak = fmax(sink, LOWEST);
    if (THREAD % SOFTENERS == 0) running.total = first_lane(plain_exp((vec)sink, running.peak));
  }
  return running;
}

// Makes weights of the scores. It has barriers before and after.
INLINE void soften(__local Rows* rows, Running* running) {
  const int r = THREAD / SOFTENERS;
  const int member = THREAD % SOFTENERS;
  BARRIER();
  if (SOFTENS) {
    vec most = (vec)running->peak;
    for (int v = member; v < KEYS / W; v += SOFTENERS) most = fmax(rows->scores[r][v], most);
    UNROLL
    for (int bit = W / 2; bit > 0; bit /= 2) most = fmax(exchanged(most, bit), most);
    rows->parts[r][member] = first_lane(most);
  }
  BARRIER();
  if (SOFTENS) {
    float peak = LOWEST;
    for (int i = 0; i < SOFTENERS; ++i) peak = fmax(rows->parts[r][i], peak);
    const float factor = first_lane(plain_exp((vec)running->peak, peak));
    vec total = (vec)0;
    for (int v = member; v < KEYS / W; v += SOFTENERS) {
      const vec score = rows->scores[r][v];
      const vec weight = plain_exp(score, peak);
      total += weight;
      rows->scores[r][v] = PICK(score == -INFINITY, (vec)(-1), weight);
    }
    running->peak = peak;
    running->total = fma(running->total, factor, first_lane(summed(total)));
    if (member == 0) rows->factors[r] = factor;
  }
  BARRIER();
}

// What a hidden key's value holds must not matter.
INLINE vec add_weighted(vec sum, float weight, vec value) {
  if (weight < 0) return sum;
  return multiply_add((vec)weight, value, sum);
}

// Gathers each row's softeners, for write_run.
INLINE void end_rows(__local Rows* rows, const Running* running) {
  BARRIER();
  if (SOFTENS) rows->parts[THREAD / SOFTENERS][THREAD % SOFTENERS] = running->total;
  if (SOFTENS && THREAD % SOFTENERS == 0) rows->peaks[THREAD / SOFTENERS] = running->peak;
  BARRIER();
}

// The run at (r, j) of the tile, as far as that goes.
INLINE void write_run(const __local Rows* rows, const Call* call, const Place* at,
                      __global uchar* workspace, int r, int j, vec sum) {
  if (r >= at->rows || j >= at->cols) return;
  float total = 0;
  for (int i = 0; i < SOFTENERS; ++i) total += rows->parts[r][i];
  if (call->splits == 1) {
    store_run(sum / (total == 0 ? 1 : total), row_of(call, at->c, &call->c, (int)at->i + r), 0,
              at->j + j, at->cols - j);
    return;
  }
  __global vec* sums =
      (__global vec*)workspace +
      ((at->index * call->m + at->i + r) * call->splits + at->split) * SUMS_PITCH(call);
  sums[(at->j + j) / W] = sum;
  if (at->j + j == 0) sums[SUMS_PITCH(call) - 1] = alternating(rows->peaks[r], total);
}
#endif
