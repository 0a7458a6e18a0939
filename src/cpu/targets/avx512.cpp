#include "cpu/simd/avx512.hpp"

#include "cpu/kernels/make_target.hpp"

namespace cliffless::cpu {

#if defined(CLIFFLESS_AVX512_EMULATION)
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

consteval Target target_for(Isa isa, const QuantRoutines* quant) {
  return make_target<avx512::Layer>(isa, kEmulated ? Isa::avx2 : isa, quant, &kAvx512Elements);
}

constinit const Target kAvx512Target = target_for(Isa::avx512, &kAvx512Quant);
constinit const Target kAvx512VnniTarget = target_for(Isa::avx512_vnni, &kAvx512VnniQuant);

}  // namespace cliffless::cpu
