// Operands of any type and strides, a run of numbers at a time. TYPE_A, TYPE_B and TYPE_C are
// their types, or -1 for whatever the call says.
#include "experts.cl"
#include "rounding.cl"

#define HAS_8_BITS (TYPE_A > C128 || TYPE_C > C128)

typedef struct {
  __global uchar* data;
  // Of an element's parts, and how many it has.
  int type;
  int parts;
  // In elements.
  long row;
  long col;
  // A 16-bit input that is not aligned. Its whole runs are read a lane at a time, but with no
  // tests.
  bool askew;
} Matrix;

INLINE int part_bytes(Matrix x) {
  return WIDE && x.type == F64 ? 8 : x.type == F32 ? 4 : HAS_8_BITS && x.type > C128 ? 1 : 2;
}

INLINE __global uchar* address_of(Matrix x, long i, long j) {
  return x.data + (i * x.row + j * x.col) * x.parts * part_bytes(x);
}

// From element (i, j) on.
INLINE Matrix moved(Matrix x, long i, long j) {
  x.data = address_of(x, i, j);
  return x;
}

INLINE Matrix transposed(Matrix x) {
  const long row = x.row;
  x.row = x.col;
  x.col = row;
  return x;
}

INLINE Matrix matrix_of(const Tensor* tensor, __global uchar* memory, int type, long first) {
  if (type < 0) type = (int)tensor->type;
  Matrix x;
  x.parts = PARTS == 2 && (type == C64 || type == C128) ? 2 : 1;
  x.type = x.parts == 1 ? type : type == C64 ? F32 : F64;
  x.data = memory + tensor->offset + first * x.parts * part_bytes(x);
  x.row = tensor->row;
  x.col = tensor->col;
  x.askew = false;
  return x;
}

// This group's matrices, and the corner and size of its tile of C.
typedef struct {
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix addend;
  long i;
  long j;
  long rows;
  long cols;
  // Which of the batch it is, and which of the groups that share the tile.
  long index;
  int split;
} Place;

INLINE Place place_of(const Call* call, __global uchar* a, __global uchar* b, __global uchar* c,
                      __global uchar* addend, __global uchar* ids) {
#ifdef SPLITS
  const long group = (call->first_group + GROUP) / call->splits;
#else
  const long group = call->first_group + GROUP;
#endif
  const long band = group / call->tiles_n;
  const long index = band / call->tiles_m;
  // The batch's last axis counts fastest.
  long firsts[4] = {0, 0, 0, 0};
  long rest = index;
  UNROLL_ON_GPU
  for (int axis = IS_CPU ? (int)call->batch_rank - 1 : 5; axis >= 0; --axis) {
    if (axis >= call->batch_rank) continue;
    const long outer = axis == 0 ? 0 : rest / call->batch[axis];
    const long position = rest - outer * call->batch[axis];
    firsts[0] += position * call->a.batch[axis];
    firsts[1] += position * call->b.batch[axis];
    firsts[2] += position * call->c.batch[axis];
    firsts[3] += position * call->addend.batch[axis];
    rest = outer;
  }
  Place at;
  at.a = matrix_of(&call->a, a, TYPE_A, firsts[0]);
  at.b = matrix_of(&call->b, b, TYPE_B, firsts[1]);
  at.c = matrix_of(&call->c, c, TYPE_C, firsts[2]);
  at.addend = matrix_of(&call->addend, addend, -1, firsts[3]);
  at.i = (band - index * call->tiles_m) * call->tile_m;
  at.j = (group - band * call->tiles_n) * call->tile_n;
  at.rows = min(call->tile_m, call->m - at.i);
  at.cols = min(call->tile_n, call->n - at.j);
  at.a.askew = (ASKEW & 1) != 0;
  at.b.askew = (ASKEW & 2) != 0;
  at.index = index;
  at.split = (int)(call->first_group + GROUP - group * call->splits);
#if GATHERS
  const long expert = expert_of(call, ids, index);
  at.b.data += max(expert, 0L) * call->own[2];
  if (expert < 0) at.rows = 0;
#endif
  return at;
}
#define PLACE place_of(&call, a_memory, b_memory, c_memory, addend_memory, more_0)

// Whether the group's product is left out, since it has no expert.
INLINE bool is_idle(const Place* at) {
#if GATHERS
  return at->rows == 0;
#else
  return false;
#endif
}

// A GPU moves a vector in one piece only if it is aligned, and a CPU any. PoCL would split a vstore
// of 16-bit lanes.
#if IS_CPU
#define WHOLE(T, pointer) (((__global struct Unaligned_##T*)(pointer))->all)
#else
#define WHOLE(T, pointer) (*(__global VECTOR(T)*)(pointer))
#endif

INLINE bool starts_whole_run(Matrix x, long i, long j) {
  return (x.col == 1 || RUN == 1) && x.parts == PARTS &&
         (IS_CPU || x.askew || (size_t)address_of(x, i, j) % (W * part_bytes(x)) == 0);
}

// Whether, in every row, each run from a multiple of RUN can be moved in one piece.
INLINE bool has_whole_runs(Matrix x) {
  return starts_whole_run(x, 0, 0) && (IS_CPU || x.askew || x.row % RUN == 0);
}

#define DEFINE_ACCESS(T)                                                                          \
  struct __attribute__((packed)) Unaligned_##T {                                                  \
    VECTOR(T) all;                                                                                \
  };                                                                                              \
                                                                                                  \
  typedef union {                                                                                 \
    VECTOR(T) all;                                                                                \
    T at[W];                                                                                      \
  } Lanes_##T;                                                                                    \
                                                                                                  \
  INLINE VECTOR(T) fetch_##T(const __global uchar* first, Matrix x, long count, bool whole) {     \
    if (whole) return WHOLE(T, first);                                                            \
    Lanes_##T lanes;                                                                              \
    lanes.all = (VECTOR(T))0;                                                                     \
    FOR_EACH_LANE                                                                                 \
    lanes.at[lane] = ((const __global T*)first)[LANE_OFFSET];                                     \
    return lanes.all;                                                                             \
  }                                                                                               \
                                                                                                  \
  INLINE void put_##T(VECTOR(T) value, __global uchar* first, Matrix x, long count, bool whole) { \
    Lanes_##T lanes;                                                                              \
    lanes.all = value;                                                                            \
    if (whole) {                                                                                  \
      WHOLE(T, first) = value;                                                                    \
    } else {                                                                                      \
      FOR_EACH_LANE((__global T*)first)                                                           \
      [LANE_OFFSET] = lanes.at[lane];                                                             \
    }                                                                                             \
  }
#define LANE_OFFSET (lane / PARTS * x.col * x.parts + lane % PARTS)
#if IS_CPU
// Unrolled, these would be most of a kernel's code and of its time to compile.
#define FOR_EACH_LANE \
  NO_UNROLL           \
  for (long lane = 0; lane < min(count, (long)RUN) * PARTS; lane += PARTS + 1 - x.parts)
#else
#define FOR_EACH_LANE                  \
  UNROLL                               \
  for (int lane = 0; lane < W; ++lane) \
    if (lane / PARTS < count && lane % PARTS < x.parts)
#endif

DEFINE_ACCESS(uchar)
DEFINE_ACCESS(ushort)
DEFINE_ACCESS(uint)
DEFINE_ACCESS(float)
#if WIDE
DEFINE_ACCESS(double)
#endif

// The run from (i, j) along its row. Beyond `count` numbers, nothing is read and it has zeros. If
// the caller `knows` that it is whole, nothing is tested.
INLINE vec load(Matrix x, long i, long j, long count, bool knows) {
  if (knows && RUN > 1) x.col = 1;
  if (knows) x.parts = PARTS;
  const __global uchar* first = address_of(x, i, j);
  const bool whole = knows || (count >= RUN && starts_whole_run(x, i, j));
#if WIDE
  if (part_bytes(x) == 8) return fetch_double(first, x, count, whole);
#endif
  if (part_bytes(x) == 4) return CONVERT(REAL, fetch_float(first, x, count, whole));
  if (part_bytes(x) == 1)
    return CONVERT(REAL, widen_8(fetch_uchar(first, x, count, whole), x.type));
  return CONVERT(REAL,
                 widen_16(fetch_ushort(first, x, whole ? W : count, whole && !x.askew), x.type));
}

INLINE void store(vec value, Matrix x, long i, long j, long count, bool knows) {
  if (knows && RUN > 1) x.col = 1;
  __global uchar* first = address_of(x, i, j);
  const bool whole = knows || (count >= RUN && starts_whole_run(x, i, j));
  if (part_bytes(x) == 4) {
    put_float(CONVERT(float, value), first, x, count, whole);
  } else if (part_bytes(x) == 2) {
    put_ushort(round_to_16(before_rounding(value), x.type), first, x, count, whole);
  } else if (part_bytes(x) == 1) {
    put_uchar(round_to_8(before_rounding(value), x.type), first, x, count, whole);
  } else {
#if WIDE
    put_double(value, first, x, count, whole);
#endif
  }
}

#define load_run(x, i, j, count) load(x, i, j, count, false)
#define load_whole(x, i, j) load(x, i, j, RUN, true)
#define store_run(value, x, i, j, count) store(value, x, i, j, count, false)
#define store_whole(value, x, i, j) store(value, x, i, j, RUN, true)

// One part of an element of 16 bits or more.
INLINE real load_part(Matrix x, long i, long j, int part) {
  const __global uchar* first = address_of(x, i, j);
  if (part >= x.parts) return 0;
  if (WIDE && x.type == F64) return ((const __global real*)first)[part];
  if (x.type == F32) return ((const __global float*)first)[part];
  const ushort bits = *(const __global ushort*)first;
  return x.type == F16 ? widen_half(bits) : as_float((uint)bits << 16);
}

// The runs from (i, j) in RUN rows, read along the columns. Zeros stand beyond `rows` and `cols`.
INLINE void load_square(vec* square, Matrix x, long i, long j, long rows, long cols) {
  const Matrix turned = transposed(x);
  if (rows >= RUN && cols >= RUN && has_whole_runs(moved(turned, j, i))) {
    UNROLL
    for (int r = 0; r < RUN; ++r) square[r] = load_whole(turned, j + r, i);
  } else {
    vec edge[RUN];
    UNROLL_ON_GPU
    for (int r = 0; r < RUN; ++r) edge[r] = load_run(turned, j + r, i, r < cols ? rows : 0);
    UNROLL
    for (int r = 0; r < RUN; ++r) square[r] = edge[r];
  }
  transpose(square);
}
