#include "cpu/simd/scalar_elements.hpp"

#include "cpu/kernels/make_elements.hpp"

namespace cliffless::cpu {

constinit const ElementRoutines kScalarElements = make_elements<scalar::Elements>();

}  // namespace cliffless::cpu
