#include "cpu/kernels/make_attention.hpp"
#include "cpu/simd/neon_elements.hpp"

namespace cliffless::cpu {

extern constinit const AttentionRoutines kNeonAttention = make_attention<neon::Elements>();

}  // namespace cliffless::cpu
