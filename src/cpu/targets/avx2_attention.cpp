#include "cpu/kernels/make_attention.hpp"
#include "cpu/simd/avx2_elements.hpp"

namespace cliffless::cpu {

extern constinit const AttentionRoutines kAvx2Attention = make_attention<avx2::Elements>();

}  // namespace cliffless::cpu
