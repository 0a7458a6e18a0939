#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/avx2_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kAvx2Quant = make_quant<avx2::LayerWithBytes>();

}  // namespace cliffless::cpu
