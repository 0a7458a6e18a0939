#include "cpu/kernels/make_int8.hpp"
#include "cpu/simd/avx2_bytes.hpp"

namespace cliffless::cpu {

extern constinit const Int8Kernel kAvxVnniInt8 = make_int8<avx2::LayerWithVnni>();

}  // namespace cliffless::cpu
