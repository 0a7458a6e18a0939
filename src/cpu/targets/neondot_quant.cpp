#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/neon_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kNeonDotQuant = make_quant<neon::LayerWithDot>();

}  // namespace cliffless::cpu
