// The rule that fixes a strict result's bits, as docs/accuracy.md states it.
#include "cpu/order.hpp"

#include "core/problem_text.hpp"
#include "cpu/model.hpp"
#include "cpu/targets.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

TEST(StrictOrder, IsAsDocumented) {
  for (const auto& [word, order] :
       std::map<std::string, std::string>{{"matmul:f32:1000", "lanes"},
                                          {"matmul:f32:4x40x40:nt", "lanes"},
                                          {"matmul:f32:4x8x16:nt", "dots"},
                                          {"matmul:f32:4x4096x87:nt", "lanes"},
                                          {"matmul:f32:4x4096x88:nt", "dots"},
                                          {"matmul:f32:22x256x4096:nt", "dots"},
                                          {"matmul:f32:23x256x4096:nt", "lanes"},
                                          {"matmul:f32:14x257x4096:nt", "dots"},
                                          {"matmul:f32:15x257x4096:nt", "lanes"},
                                          {"matmul:c64:6x4096x4096:nt", "dots"},
                                          {"matmul:c64:7x4096x4096:nt", "lanes"},
                                          {"matmul:f32:4x4x64", "dots"},
                                          {"matmul:f16:8x8x64", "dots"},
                                          {"matmul:f32:8x8x64", "lanes"},
                                          {"matmul:f32:4x128x1024", "strands"},
                                          {"matmul:f32:5x128x1024", "lanes"},
                                          {"matmul:f32:16x256x1024", "strands"},
                                          {"matmul:f32:17x256x1024", "lanes"},
                                          {"matmul:f32:20x2048x2048", "strands"},
                                          {"matmul:f32:21x2048x2048", "lanes"},
                                          {"matmul:c64:5x4096x4096", "strands"},
                                          {"matmul:c64:6x4096x4096", "lanes"},
                                          {"matmul:bf16:8x16x32", "strands"},
                                          {"matmul:f32:1x4096x4096:a=f64", "lanes"},
                                          {"linear:f32:1x4096x4096", "lanes"},
                                          {"linear:q4_0:1x4096x4096:unpacked", "lanes"},
                                          {"matmul:f32:1x4096x4096:nt", "dots"},
                                          {"matmul:f32:4096x1x4096", "dots"},
                                          {"matmul:c64:1x1x1000000", "dots"},
                                          {"matmul:f32:1x4096x4096", "strands"},
                                          {"matmul:f32:4096x1x4096:tn", "strands"},
                                          {"convert:f32:bf16:1000", "exact"},
                                          {"softmax:f32:100x1000", "along"},
                                          {"softmax:f32:1000x4", "across"},
                                          {"softmax:f32:100x1000:axis=0", "across"}}) {
    for (const bool has_bf16_dot : {false, true})
      EXPECT_EQ(cpu::strict_order(parse_problem(word), has_bf16_dot).name, order) << word;
  }
}

TEST(StrictOrder, TakesLanesSoonerWithBf16DotProducts) {
  for (const auto& [word, without, with] :
       {std::array{"matmul:bf16:9x4096x4096:nt", "dots", "lanes"},
        {"matmul:bf16:9x4096x4096", "strands", "lanes"},
        {"matmul:bf16:8x4096x4096:nt", "dots", "dots"},
        {"matmul:bf16:9x127x4096:nt", "dots", "dots"},
        {"matmul:bf16:9x4096x4096:a=f32", "strands", "strands"}}) {
    EXPECT_EQ(cpu::strict_order(parse_problem(word), false).name, without) << word;
    EXPECT_EQ(cpu::strict_order(parse_problem(word), true).name, with) << word;
  }
}

std::string any_word(Dice& dice) {
  const auto size = [&] { return dice.between(1, Index{1} << dice.between(0, 13)); };
  const Index m = size();
  const Index n = size();
  const Index k = size();
  if (dice.one_in(5)) return concat("softmax:f32:", m, 'x', n, dice.among({"", ":axis=0"}));
  if (dice.one_in(5))
    return concat("linear:bf16:", m, 'x', n, 'x', round_up(k, dice.among({1, 32})), ":x=bf16");
  std::string word = concat("matmul:", dice.among({"f32", "f64", "bf16", "f16", "c64", "c128"}));
  word += concat(':', m, 'x', n, 'x', k, dice.among({":nn", ":nt", ":tn", ":ttt"}));
  return word + dice.among({"", "", ":batch=3"});
}

TEST(StrictOrder, IsKeptWithAnyModelOnAnyInstructionSet) {
  Dice dice(1);
  for (const cpu::InstructionSet& first : cpu::instruction_sets()) {
    cpu::CpuModel model = cpu::cpu_model();
    const std::vector<Record> table = make_cpu_table(
        model, [&](const cpu::InstructionSet& set) { return &set < &first ? "absent" : nullptr; });
    for (int round = 0; round < 200; ++round) {
      model.cost = cpu::cpu_model().cost;
#define COEFFICIENT(name, unit) model.cost.name *= dice.among({0.1, 0.5, 1.0, 2.0, 10.0});
#include "cpu/coefficients.inc"
#undef COEFFICIENT
      const std::string word = any_word(dice);
      const Problem problem = parse_problem(word);
      const Plan plan = modelled_plan(problem, dice.among({1, 2, 64}), table);
      ASSERT_TRUE(order_of(problem, plan) == strict_order(problem, table))
          << word << ' ' << to_string(plan);
    }
  }
}

/// FNV-1a.
std::uint32_t digest(const std::string& bytes) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 16777619U;
  return hash;
}

// The suite runs on every instruction set, so equal digests mean equal bits on all of them.
TEST(SameBits, OnEveryCpuWithFma) {
  if (cpu::best_target().lanes() == 1) GTEST_SKIP() << "the scalar kernels have no FMA";
  for (const auto& [word, expected] :
       std::map<std::string, std::uint32_t>{{"matmul:f32:17x17x17", 0xc9990e5c},
                                            {"matmul:f32:70x99x600", 0x944913b9},
                                            {"matmul:f64:70x33x600:nt", 0xa132e3d9},
                                            {"matmul:bf16:40x70x601:c=f32", 0x3c66cd75},
                                            {"matmul:c64:30x35x300:conj=a", 0x4b0df06a},
                                            {"linear:f16:3x70x600", 0xe99b0d49},
                                            {"linear:q4_k:3x70x768", 0xa5463567},
                                            {"linear:q5_0:1x40x544:unpacked", 0x195cb874},
                                            {"matmul:f32:3x700x1100", 0x730962b6},
                                            {"matmul:c128:1x300x1100", 0x3ea36573},
                                            {"matmul:f32:1x1x5003", 0xd9150ae5},
                                            {"matmul:f64:1x1x5003", 0x0555560d},
                                            {"matmul:c64:1x1x5003", 0xa635350b},
                                            {"matmul:c128:37x1x1100", 0x29a6e693},
                                            {"matmul:f32:1x37x1101:nt", 0xd01d7e81},
                                            {"matmul:f16:2x37x1101:nt:c=f32", 0xac4d6fea},
                                            {"matmul:f64:37x2x1101", 0x530f5f4e},
                                            {"matmul:f32:2x2x3001", 0x55716258}}) {
    if (word.starts_with("matmul:bf16") && has_matrix_unit()) continue;
    const bool scales = word.starts_with("matmul");
    const Call call{.alpha = scales ? 0.7 : 1, .beta = scales ? 0.3 : 0, .most_terms = 1 << 16};
    EXPECT_EQ(digest(expect_right(word, call)), expected) << word;
  }
}

}  // namespace
}  // namespace cliffless::test
