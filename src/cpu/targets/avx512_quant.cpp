#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/avx512_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kAvx512Quant = make_quant<avx512::LayerWithBytes>();

}  // namespace cliffless::cpu
