#include "cpu/kernels/make_attention.hpp"
#include "cpu/simd/scalar_vectors.hpp"

namespace cliffless::cpu {

extern constinit const AttentionRoutines kScalarAttention =
    make_attention<scalar::ElementsWithLayer>();

}  // namespace cliffless::cpu
