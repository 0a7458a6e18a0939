#include <cmath>
#include <numeric>

#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "tensor_support.hpp"

namespace cliffless::test {
namespace {

using enum DType;
constexpr std::array kFloats = {f32, f64, f16, bf16, f8_e4m3fn, f8_e5m2};

void expect_rounded(const View& x, DType type, bool saturate) {
  const std::string word =
      concat("convert:", x.dtype, ':', type, ':', x.shape[0], saturate ? ":saturate" : "");
  const Tensor y(type, x.shape, 1);
  call_operation(parse_problem(word), {{x}, y.view()}, nullptr, tested());
  EXPECT_EQ(find_error(ConvertProblem::parse(word), x, y.view(), INT64_MAX).value_or(""), "")
      << word;
}

TEST(Convert, RoundsEveryCodeOf8And16Bits) {
  std::vector<std::uint16_t> codes(1 << 16);
  std::iota(codes.begin(), codes.end(), 0);
  for (const DType from : {f16, bf16, f8_e4m3fn, f8_e5m2}) {
    for (const DType to : kFloats) {
      for (const bool saturate : {false, true})
        expect_rounded(View(codes.data(), from, {size_of(from) == 2 ? 1 << 16 : 512}), to,
                       saturate);
    }
  }
}

TEST(Convert, RoundsOnceAtAndBesideEveryKindOfTie) {
  std::vector<double> wide = {0, INFINITY, NAN, largest_of(f64), 0x1p-1074};
  for (int exponent = -152; exponent <= 129; ++exponent) {
    for (const int bits : {2, 3, 7, 10, 23}) {
      for (const double places :
           {0.0, 0.5, 1.5, std::ldexp(1, bits) - 1.5, std::ldexp(1, bits) - 0.5}) {
        const double tie = std::ldexp(1 + std::ldexp(places, -bits), exponent);
        for (const double nudge : {0.0, 0x1p-52, -0x1p-52, 0x1p-23, -0x1p-23})
          wide.push_back(tie + std::ldexp(nudge, exponent));
      }
    }
  }
  for (std::size_t i = 0, count = wide.size(); i < count; ++i) wide.push_back(-wide[i]);
  const std::vector<float> narrow(wide.begin(), wide.end());
  for (const DType to : kFloats) {
    for (const bool saturate : {false, true}) {
      expect_rounded(View(wide.data(), {std::ssize(wide)}), to, saturate);
      expect_rounded(View(narrow.data(), {std::ssize(narrow)}), to, saturate);
    }
  }
}

template <class To, class From>
To converted(From x, Overflow overflow = Overflow::usual) {
  To y{};
  convert(View(&x, {}), MutableView(&y, {}), overflow, tested());
  return y;
}

TEST(Convert, KeepsSubnormalsAndNansAtEveryIndex) {
  for (const auto& [bits, expected] : std::map<std::uint32_t, int>{{0x00400000, 0x0040},
                                                                   {0x00008000, 0},
                                                                   {0x00018000, 2},
                                                                   {0x7F7FFFFF, 0x7F80},
                                                                   {0x7F800001, -1},
                                                                   {0xFFFFFFFF, -1}}) {
    for (std::size_t index = 0; index < 67; ++index) {
      std::vector<float> x(67, 1);
      std::vector<BFloat16> y(67);
      x[index] = float_of(bits);
      convert(View(x.data(), {67}), MutableView(y.data(), {67}), tested());
      for (std::size_t i = 0; i < 67; ++i)
        ASSERT_EQ(std::isnan(widen(y[i])) ? -1 : y[i].bits, i == index ? expected : 0x3F80);
    }
  }
}

TEST(Convert, DoesNotRoundTwice) {
  EXPECT_EQ(converted<BFloat16>(1 + 0x1p-8 + 0x1p-40).bits, 0x3F81);
}

TEST(Convert, OverflowsOrSaturatesIn8Bits) {
  EXPECT_EQ(converted<Float8E4M3>(464.0F).bits, 0x7E);
  EXPECT_EQ(converted<Float8E4M3>(465.0F).bits, 0x7F);
  EXPECT_EQ(converted<Float8E4M3>(465.0F, Overflow::saturate).bits, 0x7E);
  EXPECT_EQ(converted<Float8E5M2>(60000.0F).bits, 0x7B);
  EXPECT_EQ(converted<Float8E5M2>(61440.0F).bits, 0x7C);
  EXPECT_EQ(converted<Float8E5M2>(61440.0F, Overflow::saturate).bits, 0x7B);
}

TEST(Convert, TouchesNothingBeyondItsOperands) {
  const std::string streamed = "runs" + for_cpu(",stream=1");
  for (const DType from : kFloats) {
    for (const DType to : kFloats) {
      for (Index n = 1; n <= 67; ++n) {
        for (const Placement placement : {Placement::ends_at_guard, Placement::starts_at_guard})
          expect_right_tensor(concat("convert:", from, ':', to, ':', n), {.placement = placement});
      }
      for (const Placement placement : {Placement::ends_at_guard, Placement::misaligned}) {
        expect_right_tensor(concat("convert:", from, ':', to, ":2777"),
                            {.options = {.plan = streamed}, .placement = placement});
      }
    }
  }
}

TEST(Convert, TakesAnyStridesInAnyPlan) {
  Dice dice(1);
  int transposed = 0;
  for (int round = 0; round < 600; ++round) {
    const Dims shape = random_shape(dice);
    std::string word = concat("convert:", kFloats[dice.between(0, 5)], ':',
                              kFloats[dice.between(0, 5)], ':', joined(shape));
    word += ":sx=" + random_strides(dice, shape);
    if (dice.one_in(2)) word += ":sy=" + random_strides(dice, shape);
    for (const std::string& kernel : kernels_for(word)) {
      std::string plan = kernel;
      if (dice.one_in(2) && !on_device()) {
        for (const char* tile : {",tm=", ",tn="}) plan += concat(tile, dice.between(1, 90));
        plan += concat(",stream=", round % 2, ",threads=", 1 + round % 3);
      }
      expect_right_tensor(
          word, {.options = {.plan = plan}, .placement = static_cast<Placement>(round % 3)});
      transposed += kernel == "transpose" ? 1 : 0;
    }
  }
  EXPECT_GT(transposed, 100);
}

TEST(Convert, ReordersImagesAndBroadcasts) {
  for (const char* rest : {"2x3x37x41:order=0x2x3x1", "2x37x41x3:order=0x3x1x2", "300x270:t",
                           "50x70:sx=0x1", "50x70:sx=1x0", "3000:sx=-1", "700x2x2:t"})
    expect_right_tensor(concat("convert:f32:bf16:", rest), {.options = {.threads = 2}});
}

TEST(Convert, TransposesShortSidesOfAnyLength) {
  for (Index side = 2; side <= 9; ++side) {
    for (const Index length : {5, 16, 37, 300}) {
      const Call call{.options = {.plan = on_device() ? "" : "transpose"}};
      expect_right_tensor(concat("convert:f32:f16:", side, 'x', length, ":t"), call);
      expect_right_tensor(concat("convert:f32:f16:", length, 'x', side, ":t"), call);
    }
  }
}

TEST(Convert, TransposesEachTypeStraightIntoItsOutput) {
  for (const DType type : kFloats) {
    for (const char* rest : {"67x19:t", "131x150:t:sy=153x1", "70x33:t:sy=-35x1"}) {
      for (const Placement placement : {Placement::ends_at_guard, Placement::starts_at_guard}) {
        const std::string plan = "transpose" + for_cpu(",stream=0");
        expect_right_tensor(concat("convert:", type, ':', type, ':', rest),
                            {.options = {.plan = plan}, .placement = placement});
      }
    }
  }
}

TEST(Convert, StreamsTransposedTilesThatMeetInsideCacheLines) {
  if (on_device()) GTEST_SKIP() << "the plan is the CPU's";
  for (const DType from : {f64, f32, bf16, f8_e5m2}) {
    for (const DType to : {f64, f32, f16, f8_e5m2}) {
      for (const Index cols : {257, 264, 320, 383}) {
        for (const Placement placement :
             {Placement::ends_at_guard, Placement::starts_at_guard, Placement::misaligned}) {
          expect_right_tensor(concat("convert:", from, ':', to, ":70x", cols, ":t"),
                              {.options = {.plan = "transpose,tm=66,tn=128,stream=1,threads=2"},
                               .placement = placement});
        }
      }
    }
  }
}

TEST(Convert, StreamsRowsThatShareCacheLines) {
  if (on_device()) GTEST_SKIP() << "the plan is the CPU's";
  for (const DType to : {f64, f32, f16, f8_e5m2}) {
    for (const Index cols : {64, 130, 257, 260}) {
      for (const Placement placement : {Placement::ends_at_guard, Placement::misaligned}) {
        expect_right_tensor(concat("convert:f32:", to, ":13x", cols, ":sx=300x1"),
                            {.options = {.plan = "runs,stream=1"}, .placement = placement});
      }
    }
  }
}

TEST(Convert, NarrowsInPlace) {
  for (const DType from : kFloats) {
    for (const DType to : kFloats) {
      if (size_of(to) > size_of(from)) continue;
      for (const char* size : {"1", "67", "1024", "1025", "40x33:t", "9001"})
        expect_right_tensor(concat("convert:", from, ':', to, ':', size, ":inplace"));
    }
  }
  for (const char* types : {"f32:bf16", "f32:f8_e5m2", "f64:f8_e5m2", "f16:bf16"}) {
    for (const Index size : {2000, 6144, 24577, 200003}) {
      for (const char* plan : {"runs,threads=3", "runs,threads=2,stream=1"})
        expect_right_tensor(concat("convert:", types, ':', size, ":inplace"),
                            {.options = {.plan = on_device() ? "" : plan}});
    }
  }
  expect_right_tensor("convert:f16:bf16:30x70:sx=-200x2:inplace");
}

TEST(Convert, RefusesWhatCannotBeRight) {
  const Guarded x(f32, {8}, {1});
  void* data = x.view().data;
  const Guarded y(f16, {2, 4}, {1});
  expect_refusal([&] { convert(x.view(), y.view()); }, {"convert", "(8,)", "(2, 4)"});
  expect_refusal([&] { convert(View(data, i32, {2, 4}), y.view()); }, {"i32"});
  expect_refusal([&] { convert(View(data, f16, {8}), x.view()); }, {"overlaps x"});
  expect_refusal([&] { convert(View(data, f32, {4}, {2}), MutableView(data, f16, {4}, {2})); },
                 {"overlaps x"});
  expect_refusal(
      [&] {
        convert(View(data, f32, {2, 2}).transposed(), MutableView(data, f32, {2, 2}));
      },
      {"overlaps x"});
  expect_refusal([&] { convert(x.view(), MutableView(y.view().data, f16, {8}, {0})); },
                 {"share memory"});
  expect_refusal([&] { convert(x.view(), x.view(), {.plan = "tiled"}); }, {"another operation"});
  EXPECT_EQ(x.values(), std::vector<double>(8, 1));
}

TEST(TensorWords, ReplayAnyProblem) {
  for (const char* word : {"convert:f32:bf16:539140", "convert:f64:f8_e5m2:40x50:t:saturate",
                           "convert:f32:f16:99:inplace", "softmax:bf16:64x16x10000:axis=1:y=f32",
                           "log_softmax:f32:3x40:sx=-50x1:relaxed"})
    EXPECT_EQ(to_string(parse_problem(word)), word);
  Dice dice(1);
  for (int round = 0; round < 2000; ++round) {
    const Dims shape = random_shape(dice);
    std::string word = round % 2 == 0 ? "convert:f32:f16:" + joined(shape)
                                      : concat("softmax:f32:", joined(shape),
                                               ":axis=", dice.between(0, shape.size() - 1));
    for (const char* option : {":sx=", ":sy="})
      word += dice.one_in(3) ? "" : option + random_strides(dice, shape);
    const Problem problem = parse_problem(word);
    ASSERT_TRUE(parse_problem(to_string(problem)) == problem)
        << word << " as " << to_string(problem);
  }
  for (const auto& [word, cause] :
       std::map<std::string, std::string>{{"convert:f32:9", "FROM:TO"},
                                          {"softmax:f8_e5m2:9", "'f8_e5m2'"},
                                          {"softmax:f32:9:axis=1", "axis"},
                                          {"convert:f16:f32:9:inplace", "in place"},
                                          {"convert:f16:f32:9x9:order=1x1", "each axis"}})
    expect_refusal([&text = word] { parse_problem(text); }, {word, cause});
}

}  // namespace
}  // namespace cliffless::test
