#include "cpu/targets.hpp"

#include <algorithm>
#include <atomic>

#include "cpu/amx/routines.hpp"
#include "cpu/elements/routines.hpp"
#include "cpu/quant/routines.hpp"
#include "platform/settings.hpp"

namespace cliffless::cpu {

extern const MatrixKernel kAmxGemm;
extern const GemmKernel<float> kAvx512Bf16Gemm;
extern const PackedGemmKernel<float> kAvx512Bf16PackedGemm, kNeonBf16PackedGemm;
extern const ElementRoutines kAvx512Bf16Conversions;
extern const Int8Kernel kAvx512VnniInt8, kAvx512Int8, kAvxVnniInt8, kAvx2Int8, kNeonI8mmInt8,
    kNeonDotInt8, kNeonInt8, kScalarInt8;

namespace {

constexpr InstructionSet kSets[] = {
#if defined(__x86_64__) && !defined(CLIFFLESS_WITHOUT_avx512)
    {Isa::amx, &kAvx512Target, false, {&kAmxGemm}},
    {Isa::avx512_bf16,
     &kAvx512Target,
     false,
     {&kAvx512Bf16Gemm, &kAvx512Bf16PackedGemm},
     &kAvx512Bf16Conversions},
    {Isa::avx512_vnni, &kAvx512Target, true, {&kAvx512VnniInt8}},
    {Isa::avx512, &kAvx512Target, true, {&kAvx512Int8}},
#endif
#if defined(__x86_64__) && !defined(CLIFFLESS_WITHOUT_avx2)
    {Isa::avx_vnni, &kAvx2Target, false, {&kAvxVnniInt8}},
    {Isa::avx2, &kAvx2Target, true, {&kAvx2Int8}},
#endif
#if defined(__aarch64__) && !defined(CLIFFLESS_WITHOUT_neon)
    {Isa::neon_bf16, &kNeonTarget, false, {&kNeonBf16PackedGemm}, nullptr, /*on_trial=*/true},
    {Isa::neon_i8mm, &kNeonTarget, false, {&kNeonI8mmInt8}, nullptr, /*on_trial=*/true},
    {Isa::neon_dot, &kNeonTarget, true, {&kNeonDotInt8}},
    {Isa::neon, &kNeonTarget, true, {&kNeonInt8}},
#endif
    {Isa::scalar, &kScalarTarget, true, {&kScalarInt8}}};

constinit std::atomic<const InstructionSet*> best{nullptr};

template <class T>
void add_micro_kernels(std::vector<const MicroKernel*>& all, const DenseRoutines<T>& routines) {
  all.insert(all.end(),
             {&routines.gemm, &routines.complex_gemm, &routines.packed_gemm,
              &routines.complex_packed_gemm, &routines.strassen, &routines.gemv, &routines.dot});
}

}  // namespace

std::vector<const MicroKernel*> InstructionSet::micro_kernels() const {
  std::vector<const MicroKernel*> all(own.begin(), std::ranges::find(own, nullptr));
  if (complete) {
    add_micro_kernels(all, target->f32);
    add_micro_kernels(all, target->f64);
    all.push_back(&target->quant->dequantizing);
  }
  return all;
}

const MatrixKernel* InstructionSet::matrix_unit() const {
  return own[0]->role == MicroKernel::Role::matrix ? static_cast<const MatrixKernel*>(own[0])
                                                   : nullptr;
}

std::span<const InstructionSet> instruction_sets() { return kSets; }

const char* unavailable(const InstructionSet& set) {
  Features needed = set.target->f32.gemm.features;
  for (const MicroKernel* kernel : set.own) needed |= kernel != nullptr ? kernel->features : 0;
  if (!includes(cpu_features(), needed)) return "this CPU lacks its instructions";
  if (!allows(settings().max_isa.value_or(set.isa), set.isa))
    return "CLIFFLESS_MAX_ISA rules it out";
  return nullptr;
}

const InstructionSet& best_instruction_set() {
  const InstructionSet* set = best.load(std::memory_order_relaxed);
  if (set == nullptr) {
    set = std::ranges::find_if(kSets, [](const InstructionSet& each) {
      return each.complete && unavailable(each) == nullptr;
    });
    best.store(set, std::memory_order_relaxed);
  }
  return *set;
}

}  // namespace cliffless::cpu
