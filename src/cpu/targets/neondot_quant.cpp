#include "cpu/kernels/make_int8.hpp"
#include "cpu/simd/neon_bytes.hpp"

namespace cliffless::cpu {

extern constinit const Int8Kernel kNeonDotInt8 = make_int8<neon::LayerWithDot>();

}  // namespace cliffless::cpu
