#include "cpu/simd/avx512.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

#if defined(CLIFFLESS_AVX512_EMULATION)
constexpr Isa kNeeds = Isa::avx2;
#else
constexpr Isa kNeeds = Isa::avx512;
#endif

constinit const Target kAvx512Target = make_target<avx512::Layer>(Isa::avx512, kNeeds);

}  // namespace cliffless::cpu
