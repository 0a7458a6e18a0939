#include "cpu/simd/neon_elements.hpp"

#include "cpu/kernels/make_elements.hpp"

namespace cliffless::cpu {

constinit const ElementRoutines kNeonElements = make_elements<neon::Elements>();

}  // namespace cliffless::cpu
