// The ids of grouped_linear are more[0]. own[0] is the slots of a token, and own[1] the experts.
#include "types.h"
#include "vectors.cl"

#define NO_EXPERT (-1)
#define BAD_EXPERT (-2)

// For a slot, counted through all the tokens.
INLINE long expert_of(const Call* call, const __global uchar* ids, long row) {
  const long token = row / call->own[0];
  const long at = token * call->more[0].row + (row - token * call->own[0]) * call->more[0].col;
  const long type = call->more[0].type;
  ids += call->more[0].offset;
  const long id = type == I32   ? (long)((const __global int*)ids)[at]
                  : type == I8  ? (long)(ids[at] ^ 128) - 128
                  : type == U8  ? (long)ids[at]
                  : type == I16 ? (long)((const __global short*)ids)[at]
                  : type == U16 ? (long)((const __global ushort*)ids)[at]
                  : type == U32 ? (long)((const __global uint*)ids)[at]
                                : ((const __global long*)ids)[at];
  return id < (type == U64 ? 0 : NO_EXPERT) || id >= call->own[1] ? BAD_EXPERT : id;
}
