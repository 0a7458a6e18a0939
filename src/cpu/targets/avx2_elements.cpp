#include "cpu/simd/avx2_elements.hpp"

#include "cpu/kernels/make_elements.hpp"

namespace cliffless::cpu {

constinit const ElementRoutines kAvx2Elements = make_elements<avx2::Elements>();

}  // namespace cliffless::cpu
