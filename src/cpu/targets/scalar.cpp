#include "cpu/simd/scalar.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

constinit const Target kScalarTarget =
    make_target<scalar::Layer>(&kScalarQuant, &kScalarElements, &kScalarAttention);

}  // namespace cliffless::cpu
