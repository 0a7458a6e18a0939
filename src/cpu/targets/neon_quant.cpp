#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/neon_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kNeonQuant = make_quant<neon::LayerWithBytes>();

}  // namespace cliffless::cpu
