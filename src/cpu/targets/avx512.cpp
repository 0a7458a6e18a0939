#include "cpu/simd/avx512.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

constinit const Target kAvx512Target =
    make_target<avx512::Layer>(&kAvx512Quant, &kAvx512Elements, &kAvx512Attention);

}  // namespace cliffless::cpu
