#include "matrices.cl"

// Held within the call's limit, if it has one. A NaN stays.
INLINE vec saturated(const Call* call, vec x) {
  if (call->limit == 0) return x;
  const vec limit = (vec)real_with_bits(call->limit);
  return PICK(x > limit, limit, PICK(x < -limit, -limit, x));
}
