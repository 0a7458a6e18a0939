#include "cpu/simd/avx2.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

constinit const Target kAvx2Target =
    make_target<avx2::Layer>(&kAvx2Quant, &kAvx2Elements, &kAvx2Attention);

}  // namespace cliffless::cpu
