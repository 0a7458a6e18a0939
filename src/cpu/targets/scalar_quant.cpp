#include "cpu/kernels/make_int8.hpp"
#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/scalar_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kScalarQuant = make_quant<scalar::LayerWithBytes>();
extern constinit const Int8Kernel kScalarInt8 = make_int8<scalar::LayerWithBytes>();

}  // namespace cliffless::cpu
