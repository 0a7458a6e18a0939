#include "cpu/simd/avx512_elements.hpp"

#include "cpu/kernels/make_elements.hpp"

namespace cliffless::cpu {

constinit const ElementRoutines kAvx512Elements = make_elements<avx512::Elements>();

}  // namespace cliffless::cpu
