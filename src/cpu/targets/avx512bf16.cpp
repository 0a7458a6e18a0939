// The GEMM micro-kernels on `vdpbf16ps`, and conversion on `vcvtne2ps2bf16`.
#include "cpu/kernels/convert.hpp"
#include "cpu/kernels/make_target.hpp"
#include "cpu/kernels/pair_packing.hpp"
#include "cpu/simd/avx512_bf16.hpp"

namespace cliffless::cpu {

using L = avx512::LayerWithBf16;

extern constinit const PairPacking kAvx512Bf16Packing = {
    {kPackPairsFrom<L, float>, {}, {}, kPackPairsFrom<L, BFloat16>},
    narrow_to_bf16<avx512::ElementsWithBf16>};

namespace {

constexpr MicroKernel on_pairs(MicroKernel record) {
  record.a_type = record.b_type = DType::bf16;
  record.kr = 2;
  record.a_layout.kind = record.b_layout.kind = Layout::Kind::pairs;
  record.instruction.multiplies *= 2;
  record.pair_packing = &kAvx512Bf16Packing;
  return record;
}

consteval ElementRoutines make_conversions() {
  using E = avx512::ElementsWithBf16;
  constexpr int kTo = float_index(DType::bf16);
  ElementRoutines routines{};
  routines.convert[float_index(DType::f32)][kTo] = Convert<E, float, BFloat16>::run;
  routines.convert[float_index(DType::f16)][kTo] = Convert<E, Float16, BFloat16>::run;
  return routines;
}

}  // namespace

extern constinit const GemmKernel<float> kAvx512Bf16Gemm = {
    on_pairs(make_gemm_record<L, float>()),
    {{nullptr, nullptr, nullptr, Gemm<L, float, Paired>::run}}};

extern constinit const PackedGemmKernel<float> kAvx512Bf16PackedGemm = {
    on_pairs(make_packed_record<L, float>(MicroKernel::Role::packed_gemm)),
    PackedGemm<L, float>::run,
    {},
    PackedGemm<L, float>::run_packing<Paired>};

extern constinit const ElementRoutines kAvx512Bf16Conversions = make_conversions();

}  // namespace cliffless::cpu
