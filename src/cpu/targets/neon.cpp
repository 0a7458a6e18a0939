#include "cpu/simd/neon.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

constinit const Target kNeonTarget =
    make_target<neon::Layer>(Isa::neon, Isa::neon, &kNeonQuant, &kNeonElements);
constinit const Target kNeonDotTarget =
    make_target<neon::Layer>(Isa::neon_dot, Isa::neon_dot, &kNeonDotQuant, &kNeonElements);

}  // namespace cliffless::cpu
