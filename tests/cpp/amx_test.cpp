// Products and attention on a matrix unit. The suites of every kernel cover its sizes and layouts.
#include <cstring>

#include "attention_support.hpp"
#include "bf16_support.hpp"
#include "core/problem_text.hpp"
#include "cpu/amx/routines.hpp"
#include "cpu/targets.hpp"
#include "plan/planner.hpp"

namespace cliffless::test {
namespace {

using enum DType;

class MatrixUnit : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_matrix_unit()) GTEST_SKIP();
  }

  static const cpu::MatrixKernel& unit() { return *cpu::instruction_sets().front().matrix_unit(); }

  static std::string any_plan(Dice& dice) {
    return concat("amx.matrix,swap=0,tm=", dice.between(1, 90), ",tn=", 32 * dice.between(1, 4),
                  ",mc=", dice.among({32, 64}), ",nc=", dice.among({32, 96}),
                  ",kc=", 32 * dice.between(1, 12), ",threads=", dice.between(1, 3));
  }
};

/// As docs/accuracy.md states the order. A product of two bf16 numbers may be subnormal in f32.
float in_matrix_order(const double* x, const double* w, Index depth) {
  float total = 0;
  for (Index first = 0; first < depth; first += 32) {
    std::array<float, 2> sums{};
    for (Index k = first; k < lesser(first + 32, depth); ++k)
      sums[k % 2] = std::fma(static_cast<float>(x[k]), static_cast<float>(w[k]), sums[k % 2]);
    total += sums[0] + sums[1];
  }
  return total;
}

TEST_F(MatrixUnit, SumsInItsOrderInAnyPlanAndHonoursSubnormals) {
  Dice dice(1);
  for (int round = 0; round < 60; ++round) {
    const Index m = dice.between(1, 70);
    const Index n = dice.between(1, 110);
    const Index k = dice.one_in(2) ? 32 * dice.between(1, 12) : dice.between(1, 400);
    const auto [a, b] = near_subnormals(dice, round, m, n, k);
    Values expected;
    for (Index at = 0; at < m * n; ++at)
      expected.push_back(in_matrix_order(&a[at / n * k], &b[at % n * k], k));
    const Guarded x = in_either_order(dice, {m, k}, a);
    const Guarded w = in_either_order(dice, {n, k}, b);
    for (const bool packed : {false, true}) {
      const std::string plan = any_plan(dice);
      Values got;
      bytes_of_linear(x, w, packed, {.plan = plan}, &got);
      EXPECT_TRUE(got == expected) << round << ' ' << plan << ' ' << packed;
    }
  }
}

TEST_F(MatrixUnit, TakesWhatTheRuleGivesIt) {
  for (const auto& [word, takes] : {std::pair("matmul:bf16:512", true),
                                    {"matmul:bf16:5x52x16:nt", true},
                                    {"linear:bf16:1x64x64:x=bf16", true},
                                    {"matmul:bf16:4x512x512", false},
                                    {"matmul:bf16:5x51x16:nt", false},
                                    {"matmul:bf16:64x64x15", false},
                                    {"linear:bf16:64x512x512", false},
                                    {"linear:q4_0:64x512x512", false},
                                    {"attention:bf16:4x512x512x64", false}}) {
    EXPECT_EQ(choose_plan(parse_problem(word), 2).kernel->target() == "amx", takes) << word;
  }
}

TEST_F(MatrixUnit, CarriesOnPastItsChunk) {
  for (const char* plan : {"amx.matrix", "amx.matrix,split=1,threads=2"})
    expect_right("matmul:bf16:5x17x32801:nt", {.options = {.plan = plan}, .alpha = 2, .beta = 1});
}

TEST_F(MatrixUnit, LeavesActivationsThatBf16CannotHold) {
  for (const auto& [x, w] : {std::pair(0x1.ffp127, 0.25), {0x1p-149, 0x1p100}}) {
    Values y;
    bytes_of_linear(Guarded(f32, {1, 1}, {x}), Guarded(bf16, {1, 1}, {w}), true,
                    {.accuracy = Accuracy::relaxed, .plan = "amx.matrix"}, &y);
    EXPECT_EQ(y, Values{x * w});
  }
}

TEST_F(MatrixUnit, LeavesTheTilesAsItsHostConfiguredThem) {
  const cpu::TileConfiguration hosts = {1, 0, {}, {64, 32, 8}, {8, 16, 2}};
  for (const cpu::TileConfiguration& given : {hosts, cpu::TileConfiguration{}}) {
    unit().end(given);
    expect_right("matmul:bf16:40", {.options = {.threads = 1, .plan = "amx.matrix"}});
    cpu::TileConfiguration found;
    unit().begin(found);
    EXPECT_EQ(std::memcmp(&found, &given, sizeof found), 0);
    unit().end({});
  }
}

TEST_F(MatrixUnit, AttendsWithinTheBound) {
  Dice dice(1);
  for (int ran = 0; ran < 150;) {
    const std::string word = draw_attention(dice) + ":relaxed";
    if (!applies(word, "amx.prefill")) continue;
    ++ran;
    const std::string plan = concat("amx.prefill,tm=", dice.between(1, 70),
                                    ",split=", dice.between(0, 1), ",threads=", dice.between(1, 3));
    AttentionCase(word).expect_right({.plan = plan});
  }
  AttentionCase("attention:bf16:2x70x1100x64:groups=1:causal:relaxed")
      .expect_right({.plan = "amx.prefill"}, 1 << 20);
}

TEST_F(MatrixUnit, AttendsPastNansInHiddenKeysAndToSubnormalValues) {
  const AttentionCase test("attention:bf16:4x9x200x32:groups=2:mask=bool:y=f32:relaxed");
  test.set_mask([](Index query, Index key) { return key > 4 && key != 70 && key < 150 + query; });
  for (const Index key : {0, 70, 155, 199}) {
    test.spoil(key);
    test.expect_right({.plan = "amx.prefill"});
  }
  const Guarded y(f32, {1, 1}, {NAN});
  attention(Guarded(bf16, {1, 1}, {1}).view(), Guarded(bf16, {64, 1}, {1}).view(),
            Guarded(bf16, {64, 1}, {0x1p-130}).view(), y.view(), {},
            {.accuracy = Accuracy::relaxed, .plan = "amx.prefill"});
  EXPECT_EQ(y.values(), Values{0x1p-130});
}

TEST(FaultyMatrixUnit, IsLeftOut) {
  const char* fault = std::getenv("EMULATED_AMX");
  if (fault == nullptr) GTEST_SKIP();
  for (const char* word : {"matmul:bf16:64", "linear:q4_0:64:relaxed"}) {
    expect_right(word);
    expect_refusal([&] { expect_right(word, {.options = {.plan = "amx.matrix"}}); },
                   {fault == std::string("wrong") ? "wrong result" : "refuses"});
  }
  AttentionCase("attention:bf16:2x64x64x64:relaxed").expect_right();
}

}  // namespace
}  // namespace cliffless::test
