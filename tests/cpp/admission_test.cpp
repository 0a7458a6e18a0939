#include "cpu/admission.hpp"

#include "cpu/quant/routines.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

TEST(Admission, TakesEveryKernelThatThisCpuRuns) {
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    if (cpu::unavailable(set) != nullptr) continue;
    EXPECT_STREQ(
        set.matrix_unit() != nullptr ? cpu::matrix_unit_refusal(set) : cpu::not_admitted(set),
        nullptr);
  }
}

TEST(Admission, DropsAWrongKernelWithOneWarning) {
  cpu::InstructionSet set = cpu::best_instruction_set();
  EXPECT_STREQ(cpu::failed_check(set), nullptr);
  cpu::Int8Kernel wrong = static_cast<const cpu::Int8Kernel&>(*set.own[0]);
  wrong.pair_rows = [](cpu::RoundedChunk* a, Index m) { a[m - 1].codes[63] ^= 1; };
  set.own[0] = &wrong;
  testing::internal::CaptureStderr();
  for (int round = 0; round < 2; ++round) EXPECT_STRNE(cpu::failed_check(set), nullptr);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            concat("cliffless: the ", name_of(set.isa),
                   " kernels gave a wrong result in their check, and are not used\n"));
}

}  // namespace
}  // namespace cliffless::test
