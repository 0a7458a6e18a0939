#include "cpu/kernels/make_int8.hpp"
#include "cpu/simd/avx512_bytes.hpp"

namespace cliffless::cpu {

extern constinit const Int8Kernel kAvx512VnniInt8 = make_int8<avx512::LayerWithVnni>();

}  // namespace cliffless::cpu
