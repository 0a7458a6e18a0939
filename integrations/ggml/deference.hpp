// The products that ggml's CPU back end has on matrix instructions, which are left to it.
#pragma once

#include <ggml.h>

namespace cliffless::ggml {

/// As ggml-cpu/amx/amx.cpp accepts them. It has no experts.
inline bool host_has_amx_kernel(ggml_op op, ggml_type weights, int64_t rows) {
  switch (weights) {
    case GGML_TYPE_Q4_0:
    case GGML_TYPE_Q4_1:
    case GGML_TYPE_Q8_0:
    case GGML_TYPE_Q4_K:
    case GGML_TYPE_Q5_K:
    case GGML_TYPE_Q6_K:
    case GGML_TYPE_IQ4_XS:
      return op == GGML_OP_MUL_MAT && rows % 32 == 0;
    default:
      return false;
  }
}

/// Those in ggml-cpu/arch/arm that use `smmla`.
inline bool host_has_i8mm_kernel(ggml_type weights) {
  switch (weights) {
    case GGML_TYPE_Q4_0:
    case GGML_TYPE_Q4_1:
    case GGML_TYPE_Q8_0:
    case GGML_TYPE_Q4_K:
    case GGML_TYPE_Q5_K:
    case GGML_TYPE_Q6_K:
      return true;
    default:
      return false;
  }
}

}  // namespace cliffless::ggml
