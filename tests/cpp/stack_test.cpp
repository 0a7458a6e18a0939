// Batches of thin products that share an operand.
#include "cpu/dense/stack.hpp"

#include "core/problem_text.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

/// A word, and how many products the kernels solve for it.
const std::map<std::string, Index> kStacks = {
    {"linear:f32:2x100x256:batch=9:sx=2048x256x1", 1},
    {"linear:bf16:3x100x256:batch=9:sx=2048x256x1", 1},
    {"linear:q4_0:2x300x256:batch=9:sx=2048x256x1", 1},
    {"linear:q8_0:2x300x256:batch=9:sx=2048x256x1:unpacked:relaxed", 1},
    {"matmul:f32:2x100x256:batch=9:sa=4096x512x2:sb=0x100x1:sc=1000x100x1", 1},
    {"matmul:f16:2x100x256:batch=9:sa=-2048x256x1:sb=0x100x1:sc=1000x1x3", 1},
    {"matmul:f64:100x3x256:batch=9:sa=0x256x1", 1},
    {"matmul:c64:100x2x100:batch=5:sa=0x100x1:conj=b", 1},
    {"matmul:f32:2x400x400:batch=3x4:sa=20000x4000x400x1:sb=160000x0x400x1", 3},
    {"matmul:f32:2x12x40000:batch=30:sa=120000x40000x1:sb=0x12x1", 3}};

TEST(Stacks, AreOneProductForEachSharedOperand) {
  for (const auto& [word, turns] : kStacks) {
    const auto problem = ProductProblem::parse(word);
    const cpu::Stack stack(problem);
    EXPECT_TRUE(stack.flat().batch.empty()) << word;
    EXPECT_EQ(stack.turns(), turns) << word;
  }
}

TEST(Stacks, AreRightAndHaveTheSameBitsOnAnyThreads) {
  for (const auto& [word, turns] : kStacks) {
    const bool scales = word.starts_with("matmul");
    for (const double beta : {0.0, 0.3}) {
      Call call{.options = {.threads = 1},
                .alpha = scales ? 0.7 : 1,
                .beta = scales ? beta : 0,
                .bias = !scales && beta != 0 ? std::optional(DType::f32) : std::nullopt,
                .most_terms = 1 << 21};
      const std::string expected = expect_right(word, call);
      call.options.threads = 3;
      EXPECT_TRUE(expect_right(word, call) == expected || word.ends_with("relaxed")) << word;
    }
  }
}

}  // namespace
}  // namespace cliffless::test
