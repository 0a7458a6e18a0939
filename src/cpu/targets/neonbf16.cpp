// The packed GEMM micro-kernel on `bfmmla`.
#include "cpu/kernels/make_record.hpp"
#include "cpu/kernels/packed_mmla.hpp"
#include "cpu/kernels/pair_packing.hpp"

namespace cliffless::cpu {
namespace {

using L = neon::LayerWithBf16;

constexpr PairPacking kPacking = {{kPackPairsFrom<L, float>, {}, {}, kPackPairsFrom<L, BFloat16>},
                                  narrow_to_bf16<neon::ElementsWithBf16>,
                                  PackedMmla<L>::to_quads};
constexpr int kNr = L::kPackedVectors * L::F32::kLanes;

}  // namespace

extern constinit const PackedGemmKernel<float> kNeonBf16PackedGemm = {
    {.role = MicroKernel::Role::packed_gemm,
     .features = kCompiledFeatures,
     .a_type = DType::bf16,
     .b_type = DType::bf16,
     .accumulator = DType::f32,
     .lanes = L::F32::kLanes,
     .mr = L::kPackedMr,
     .nr = kNr,
     .kr = 4,
     .a_layout = {Layout::Kind::quads, L::kPackedMr},
     .b_layout = {Layout::Kind::quads, kNr},
     .order = "rounded to odd",
     .instruction = {16, L::probe},
     .pair_packing = &kPacking,
     .is_relaxed = true},
    PackedMmla<L>::run,
    {},
    PackedMmla<L>::run_packing};

}  // namespace cliffless::cpu
