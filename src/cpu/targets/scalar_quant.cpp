#include "cpu/kernels/make_quant.hpp"
#include "cpu/simd/scalar_bytes.hpp"

namespace cliffless::cpu {

constinit const QuantRoutines kScalarQuant = make_quant<scalar::LayerWithBytes>();

}  // namespace cliffless::cpu
