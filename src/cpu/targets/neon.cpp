#include "cpu/simd/neon.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

constinit const Target kNeonTarget =
    make_target<neon::Layer>(&kNeonQuant, &kNeonElements, &kNeonAttention);

}  // namespace cliffless::cpu
