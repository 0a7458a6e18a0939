#include <cfloat>

#include "attention_support.hpp"
#include "plan/planner.hpp"

namespace cliffless::test {
namespace {

class Attention : public testing::TestWithParam<const char*> {
 protected:
  static Options options() { return tested({.plan = GetParam()}); }

  /// In f32, on one head.
  static std::vector<double> attend(const Guarded& q, const Guarded& k, const Guarded& v,
                                    const AttentionSettings& settings = {}) {
    const Guarded y(DType::f32, attention_shape(q.view().shape, k.view().shape, v.view().shape),
                    {NAN});
    attention(q.view(), k.view(), v.view(), y.view(), settings, options());
    return y.values();
  }
};

using Values = std::vector<double>;

TEST_P(Attention, AveragesTheValuesThatEachQuerySees) {
  const Guarded q(DType::f32, {2, 1}, {0});
  const Guarded k(DType::f32, {4, 1}, {1});
  const Guarded v(DType::f32, {4, 1}, {3, 6, 9, 18});
  EXPECT_EQ(attend(q, k, v), (Values{9, 9}));
  EXPECT_EQ(attend(q, k, v, {.causal = true}), (Values{6, 9}));
  EXPECT_EQ(attend(q, k, v, {.window = 2}), (Values{7.5, 13.5}));
  const std::array<bool, 8> seen = {true, false, false, true};
  EXPECT_EQ(attend(q, k, v, {.mask = View(seen.data(), DType::boolean, {2, 4})}),
            (Values{10.5, 0}));
  const Guarded sinks(DType::f32, {1}, {0});
  EXPECT_EQ(attend(q, k, v, {.window = 1, .sinks = sinks.view()}), (Values{4.5, 9}));
  // More queries than keys: the first stand before any key.
  EXPECT_EQ(attend(k, q, Guarded(DType::f32, {2, 1}, {2, 4}), {.causal = true}),
            (Values{0, 0, 2, 3}));
}

TEST_P(Attention, TakesEmptyAxes) {
  const Guarded q(DType::f32, {2, 3}, {1});
  EXPECT_EQ(attend(q, Guarded(DType::f32, {0, 3}, {1}), Guarded(DType::f32, {0, 2}, {1})),
            Values(4, 0));
  EXPECT_EQ(attend(Guarded(DType::f32, {1, 0}, {1}), Guarded(DType::f32, {2, 0}, {1}), q),
            Values(3, 1));
  EXPECT_EQ(attend(Guarded(DType::f32, {0, 3}, {1}), q, q), Values{});
}

TEST_P(Attention, SurvivesHugeScoresAndValues) {
  const Guarded q(DType::f32, {1, 1}, {1});
  const Guarded v(DType::f32, {3, 1}, {1, 0x1p127, 5});
  EXPECT_EQ(attend(q, Guarded(DType::f32, {3, 1}, {-3e38, 3e38, 0}), v), Values{0x1p127});
  EXPECT_EQ(attend(q, Guarded(DType::f32, {3, 1}, {-1000, -2000, -1000}), v), Values{3});
  EXPECT_TRUE(std::isnan(attend(q, Guarded(DType::f32, {3, 1}, {0, NAN, 0}), v)[0]));
  // Sums are f32, and subnormal values count.
  EXPECT_EQ(
      attend(q, Guarded(DType::bf16, {4096, 1}, {1}), Guarded(DType::bf16, {4096, 1}, {0x1p-130})),
      Values{0x1p-130});
}

TEST_P(Attention, AtEverySizeAroundItsTiles) {
  for (Index size = 1; size <= 66; size += size < 18 ? 1 : 3) {
    for (const Placement placement : {Placement::ends_at_guard, Placement::starts_at_guard}) {
      const char* type = size % 3 == 0 ? "f32" : size % 3 == 1 ? "f16" : "bf16";
      for (const Dims& sizes : {Dims{1, size, 9, 16}, Dims{1, 3, size, 16}, Dims{1, 3, 5, size},
                                Dims{1, size, size, 8}})
        AttentionCase(
            concat("attention:", type, ':', joined(sizes), sizes[3] == 8 ? ":causal" : ""),
            placement)
            .expect_right(options());
    }
  }
  for (const char* word : {"attention:f32:4x2x70x576:groups=1:dv=512:kv=f16",
                           "attention:f32:2x5x70x256:k=q8_0:v=q4_0"})
    AttentionCase(word).expect_right(options());
}

TEST_P(Attention, IgnoresWhatHiddenKeysHold) {
  for (const char* types :
       {"f32:4x9x200x16:mask=bool", "f16:4x9x200x19:mask=f16", "f32:4x9x200x32:kv=q8_0:mask=f32"}) {
    for (const double hidden : {-double{INFINITY}, types[1] == '1' ? -65504.0 : -FLT_MAX}) {
      const AttentionCase test(concat("attention:", types, ":groups=2"));
      const auto is_used = [](Index key) { return key > 4 && key != 70 && key < 170; };
      test.set_mask([&](Index query, Index key) { return is_used(key) && key < 150 + query; },
                    hidden);
      const std::string clean = test.expect_right(options());
      for (Index key = 0; key < 200; ++key) {
        if (!is_used(key)) test.spoil(key);
      }
      EXPECT_TRUE(test.expect_right(options()) == clean) << types;
      // Only the later queries see this one.
      test.spoil(155);
      test.expect_right(options());
    }
  }
}

TEST_P(Attention, GivesTheSameBitsInAnyPlanAndFromAnEqualMask) {
  Dice dice(1);
  for (const char* sizes : {"f32:6x1x2100x40:groups=2:sinks",
                            "f32:6x2x1100x96:groups=3:batch=2:k=q8_0:v=q4_0:interleaved",
                            "bf16:4x31x1100x16:groups=1:y=f32"}) {
    const AttentionCase implied(concat("attention:", sizes, ":window=900"));
    const std::string expected = implied.expect_right(options(), 1);
    AttentionCase given(concat("attention:", sizes, ":mask=bool"));
    given.settings.sinks = implied.settings.sinks;
    given.set_mask([&](Index query, Index key) {
      return key >= implied.problem.first_key(query) && key < implied.problem.end_key(query);
    });
    for (int round = 0; round < 12; ++round) {
      std::string plan = GetParam();
      for (const auto& [name, least, most] : {std::tuple("tm", 1, 70),
                                              {"tg", 1, 4},
                                              {"split", 0, 2},
                                              {"copy", 0, 1},
                                              {"threads", 1, 8}})
        plan += concat(',', name, '=', dice.between(least, most));
      EXPECT_TRUE((round % 2 == 0 ? implied : given).expect_right({.plan = plan}, 1) == expected)
          << plan;
    }
  }
}

/// Each mix of types is a program to compile, so these are few, and only the other settings are
/// drawn.
TEST_P(Attention, OnADeviceWithAnySettings) {
  if (!on_device()) GTEST_SKIP();
  Dice dice(2);
  const bool decodes = GetParam() == std::string_view("decode");
  for (const auto& [types, rest] :
       std::map<std::string, std::string>{{"f32:", ""}, {"bf16:", ":k=q8_0:v=q4_0:y=f16"}}) {
    for (int round = 0; round < 14; ++round) {
      const Index unit = rest.empty() ? 1 : 32;
      const Index keys = dice.between(1, dice.among<Index>({9, 300}));
      const Dims sizes{2 * dice.between(1, 3), dice.between(1, dice.among<Index>({1, 12})), keys,
                       unit * dice.between(1, 100 / unit)};
      std::string word =
          concat("attention:", types, joined(sizes), rest, ":groups=2:batch=", dice.between(1, 2),
                 ":dv=", unit * dice.between(1, 100 / unit));
      for (const char* option : {":causal", ":softcap", ":sinks", ":interleaved"})
        word += dice.one_in(3) ? option : "";
      if (dice.one_in(4)) word += concat(":window=", dice.between(1, keys));
      word += dice.among(
          {"", "", ":mask=bool", ":mask=f64:slopes", ":mask=f16", ":mask=bf16", ":mask=f32"});
      AttentionCase(word).expect_right(
          {.plan = concat(GetParam(), decodes ? ",w=8,rm=4,gx=8,gy=4" : ",rm=4,nv=2,gx=8,gy=4",
                          ",split=", dice.among({1, 4}))});
    }
  }
}

TEST_P(Attention, TakesALongContextInWaves) {
  // So many tiles leave room for the sums of only a few segments.
  const AttentionCase test("attention:f16:300x1x2100x64:groups=1");
  EXPECT_TRUE(test.expect_right({.plan = concat(GetParam(), ",tm=3,split=1")}, 1) ==
              test.expect_right(options(), 1));
  AttentionCase("attention:f32:2x1x131072x8:groups=1:kv=f16").expect_right(options());
}

INSTANTIATE_TEST_SUITE_P(Kernels, Attention, testing::Values("decode", "prefill"),
                         [](const auto& each) { return each.param; });

TEST(AttentionArguments, ErrorsNameTheShapes) {
  std::vector<float> memory(4096);
  const auto in = [&](const Dims& shape) { return View(memory.data(), shape); };
  const MutableView y(memory.data() + 2048, Dims{4, 3, 8});
  const View q = in({4, 3, 8});
  const View k = in({2, 5, 8});
  expect_refusal([&] { attention(q, in({2, 5, 7}), k, y); }, {"(4, 3, 8)", "(2, 5, 7)", "size 8"});
  expect_refusal([&] { attention(q, k, in({2, 6, 8}), y); }, {"5 keys and 6 values"});
  expect_refusal([&] { attention(q, in({3, 5, 8}), in({3, 5, 8}), y); }, {"4 heads", "multiple"});
  expect_refusal([&] { attention(in({2, 4, 3, 8}), in({3, 2, 5, 8}), k, y); }, {"2 and 3"});
  expect_refusal([&] { attention(q, k, in({2, 5, 9}), y); }, {"give (4, 3, 9)"});
  expect_refusal([&] { attention(in({8}), k, k, y); }, {"(..., H, L, D)"});
  expect_refusal([&] { attention(q, k, k, y, {.mask = in({3, 4})}); }, {"(3, 4)", "(4, 3, 5)"});
  expect_refusal([&] { attention(q, k, k, y, {.sinks = in({2})}); }, {"sinks", "(4,)"});
  expect_refusal([&] { attention(q, k, k, y, {.slopes = in({4})}); }, {"slopes need a mask"});
  expect_refusal([&] { attention(q, k, k, y, {.window = 0}); }, {"window is 0"});
  expect_refusal([&] { attention(q, k, k, y, {.softcap = -1}); }, {"softcap is -1"});
  expect_refusal([&] { attention(q, k, k, y, {.scale = NAN}); }, {"scale is nan"});
  expect_refusal(
      [&] {
        attention(q, View(memory.data(), DType::f64, {2, 5, 8}), k, y);
      },
      {"k has type f64"});
  expect_refusal([&] { attention(y, k, k, y); }, {"overlaps q"});
}

TEST(AttentionWords, ReplayAnyProblem) {
  for (const char* word :
       {"attention:f32:8x1x4096x64:groups=2:kv=q8_0",
        "attention:bf16:4x9x9x8:batch=2:dv=4:y=f32:window=3:mask=bool:interleaved:relaxed"})
    EXPECT_EQ(to_string(parse_problem(word)), word);
  Dice dice(1);
  for (int round = 0; round < 300; ++round) {
    const Problem problem = parse_problem(draw_attention(dice));
    ASSERT_TRUE(parse_problem(to_string(problem)) == problem) << to_string(problem);
  }
  EXPECT_EQ(parse_problem("attention:f32:1x2x4x8:causal").flops(), (3 + 4) * 4 * 8);
  EXPECT_EQ(parse_problem("attention:f32:1x4x4x8:window=2").flops(), (1 + 2 + 2 + 2) * 4 * 8);
  expect_refusal([] { parse_problem("attention:f32:8x8"); }, {"HxLxSxD"});
  expect_refusal([] { parse_problem("attention:f32:8x1x9x40:kv=q4_0"); }, {"whole blocks of 32"});
}

TEST(AttentionPlans, ShareOneQueryAmongAllTheThreads) {
  for (const char* word :
       {"attention:f16:4x1x32768x128:groups=1", "attention:f16:128x1x32768x576:groups=1:dv=512"})
    EXPECT_EQ(choose_plan(parse_problem(word), 32).threads, 32) << word;
}

}  // namespace
}  // namespace cliffless::test
