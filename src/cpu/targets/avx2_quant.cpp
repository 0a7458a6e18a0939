#include "cpu/kernels/make_int8.hpp"
#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/avx2_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kAvx2Quant = make_quant<avx2::LayerWithBytes>();
extern constinit const Int8Kernel kAvx2Int8 = make_int8<avx2::LayerWithBytes>();

}  // namespace cliffless::cpu
