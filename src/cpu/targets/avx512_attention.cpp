#include "cpu/kernels/make_attention.hpp"
#include "cpu/simd/avx512_elements.hpp"

namespace cliffless::cpu {

extern constinit const AttentionRoutines kAvx512Attention = make_attention<avx512::Elements>();

}  // namespace cliffless::cpu
