#include "cpu/kernels/make_int8.hpp"
#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/avx512_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kAvx512Quant = make_quant<avx512::LayerWithBytes>();
extern constinit const Int8Kernel kAvx512Int8 = make_int8<avx512::LayerWithBytes>();

}  // namespace cliffless::cpu
