#include "cpu/kernels/make_int8.hpp"
#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/neon_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kNeonQuant = make_quant<neon::LayerWithBytes>();
extern constinit const Int8Kernel kNeonInt8 = make_int8<neon::LayerWithBytes>();

}  // namespace cliffless::cpu
