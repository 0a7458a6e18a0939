#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/avx512_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kAvx512VnniQuant = make_quant<avx512::LayerWithVnni>();

}  // namespace cliffless::cpu
