#include <cmath>
#include <cstring>

#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/scalar.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"
#include "platform/settings.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

using enum DType;
using Values = std::vector<double>;

DType format_number(int index) { return static_cast<DType>(static_cast<int>(q4_0) + index); }

class QuantizedFormat : public testing::TestWithParam<int> {
 protected:
  const DType format = format_number(GetParam());
  const Index block = block_size(format);
};

TEST_P(QuantizedFormat, EveryKernelIsWithinTheBound) {
  Dice dice(GetParam());
  for (const char* accuracy : {":strict", ":relaxed"}) {
    for (const std::string& kernel : kernels_for(concat("linear:", format, ":256", accuracy))) {
      for (const Index m : {1, 2, 3, 4, 5, 6, 7, 13}) {
        // On a device each of these is a program to compile, and all kernels have one decoder. So a
        // format meets the matvec, and one kernel more unless another with such blocks does.
        const std::array turns = on_cuda() ? std::array{"mma", "staged", "qwarp"}
                                           : std::array{"tiles", "registers", "qdot"};
        const bool stands_for_others = format <= mxfp4 || format == iq2_xs || format == nvfp4 ||
                                       format == q1_0 || format == fp8;
        const bool strict = accuracy == std::string(":strict");
        if (on_device() && !strict && !stands_for_others) continue;
        if (on_device() && (m != (strict ? 1 : 13) || kernel != turns[strict ? 2 : GetParam() % 3]))
          continue;
        std::string word =
            concat("linear:", format, ':', m, 'x', dice.among<Index>({1, 7, 16, 33, 64, 81}), 'x');
        word += concat(dice.among<Index>({block, 256, 512 + block}), accuracy);
        const char* layout = dice.among({":packed", ":packed", ":unpacked", ":unpacked:ldw=1024"});
        word += !on_device() ? layout : m == 1 ? ":packed" : ":unpacked:ldw=1024";
        word += dice.among({"", "", ":x=bf16:y=f16", ":tnt"});
        const std::string plan =
            kernel + for_cpu(dice.among({"", "", ",tn=32,taper=2,threads=2", ",tm=2,split=1"}));
        const auto placement = static_cast<Placement>(dice.between(0, 2));
        expect_right(word, {.options = {.plan = plan},
                            .bias = f32,
                            .placement = placement,
                            .most_terms = 100'000});
      }
    }
  }
}

/// Activations that 8 bits hold exactly leave the integer kernels no excuse.
TEST_P(QuantizedFormat, RelaxedEqualsStrictWhereRoundingLosesNothing) {
  if (has_float_codes(format)) GTEST_SKIP() << "they have no integer kernel";
  constexpr Index kM = 7;
  constexpr Index kN = 37;
  constexpr Index kK = 512;
  Dice dice(1);
  Values values;
  for (Index i = 0; i < kM * kK; ++i) {
    values.push_back(std::ldexp(i % 32 == i / 32 % 32 ? -127 : dice.between(-127, 127),
                                static_cast<int>(i / 32 % 3)));
  }
  const Guarded x(f32, {kM, kK}, values);
  const Tensor w(format, {kN, kK}, 2);
  const Guarded strict(f32, {kM, kN}, {0});
  const Guarded relaxed(f32, {kM, kN}, {0});
  linear(x.view(), w.view(), strict.view());
  linear(x.view(), pack(w.view()), relaxed.view(), {},
         {.accuracy = Accuracy::relaxed, .plan = "qint,kc=256"});
  const Values expected = strict.values();
  const Values got = relaxed.values();
  const double tolerance = 1e-5 * std::max(std::ranges::max(expected), -std::ranges::min(expected));
  for (std::size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], expected[i], tolerance) << i;
}

TEST_P(QuantizedFormat, PackLosesNoBitAndAddsOnlyPadding) {
  for (const Index n : {1, 19, 160}) {
    const Dims shape{n, 3 * block};
    std::vector<std::uint8_t> bytes(quantized_bytes(format, shape));
    Dice dice(n);
    for (std::uint8_t& byte : bytes) byte = dice.between(0, 255);
    const PackedMatrix packed = pack(QuantizedMatrix(bytes.data(), format, shape), tested());
    EXPECT_LE(packed.bytes(),
              quantized_bytes(format, {round_up(n, on_device() ? 32 : 16), shape[1]}));
    std::vector<std::uint8_t> back(bytes.size());
    unpack(packed, MutableView(back.data(), format, shape));
    EXPECT_TRUE(back == bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(All, QuantizedFormat, testing::Range(0, kQuantFormats),
                         [](const auto& each) {
                           return std::string(name_of(format_number(each.param)));
                         });

TEST(QuantizedKernels, AreWithTheOthersAllThatTheTableHolds) {
  std::vector<const Kernel*> tested = real_product_kernels();
  for (const Kernel* kernel : preferred_kernels(tested_device())) {
    for (const char* word :
         {"matmul:f32:64:relaxed", "matmul:c64:64:relaxed", "matmul:bf16:64", "matmul:f16:64",
          "matmul:f32:64:b=bf16", "linear:q4_0:32:relaxed", "convert:f32:bf16:9x9:t",
          "softmax:f32:9", "attention:f16:1x9x9x8:relaxed"}) {
      if (applies(word, kernel->name())) tested.push_back(kernel);
    }
    EXPECT_NE(std::ranges::count(tested, kernel), 0) << kernel->name();
  }
}

TEST(QuantizedKernels, AreThoseOfTheInstructionSetUnderTest) {
  const std::optional<Isa> cap = settings().max_isa;
  if (on_device() || !cap || cap == Isa::avx512_bf16 || cap == Isa::amx || cap == Isa::neon_bf16)
    GTEST_SKIP();
  EXPECT_EQ(choose_plan(parse_problem("linear:q4_0:4x64x64:relaxed"), 1, "qint").kernel->target(),
            name_of(*cap));
}

/// `x` times one row of blocks with a scale of 1, no min, and the bytes that `code` gives.
double product(DType format, const Values& x, Accuracy accuracy, FunctionRef<int(Index)> code) {
  const auto k = std::ssize(x);
  std::vector<std::uint8_t> bytes;
  for (Index first = 0; first < k; first += 32) {
    bytes.insert(bytes.end(), {0x00, 0x3C});
    if (format == q4_1) bytes.insert(bytes.end(), {0, 0});
    for (Index i = first; i < first + (format == q4_1 ? 16 : 32); ++i) bytes.push_back(code(i));
  }
  const Guarded y(f32, {1}, {NAN});
  linear(Guarded(f32, {k}, x).view(), QuantizedMatrix(bytes.data(), format, {1, k}), y.view(), {},
         {.accuracy = accuracy, .plan = accuracy == Accuracy::relaxed ? "qint" : ""});
  return y.values()[0];
}

TEST(QuantizedEdges, ActivationScalesAndSumsDoNotPassThroughF16) {
  const auto ones = [](Index) { return 0x11; };
  for (const double x : {4096.0, 1e7}) {
    EXPECT_EQ(product(q4_1, Values(32, x), Accuracy::strict, ones), 32 * x);
    EXPECT_NEAR(product(q4_1, Values(32, x), Accuracy::relaxed, ones), 32 * x, 32e-6 * x);
  }
}

TEST(QuantizedEdges, AnOutlierCostsRelaxedOnlyItsOwnBlock) {
  Values x(256, 1);
  x[0] = 1000;
  const auto codes = [](Index i) { return i == 0 ? 0 : 1; };
  EXPECT_EQ(product(q8_0, x, Accuracy::strict, codes), 255);
  EXPECT_NEAR(product(q8_0, x, Accuracy::relaxed, codes), 224, 1e-3);
}

TEST(QuantizedEdges, ExtremeCodesDoNotSaturate) {
  for (const double x : {-127, 127}) {
    for (const int code : {-128, 127}) {
      EXPECT_EQ(product(q8_0, Values(64, x), Accuracy::relaxed, [&](Index) { return code; }),
                64 * code * x);
    }
    EXPECT_EQ(product(q4_1, Values(64, x), Accuracy::relaxed, [](Index) { return 0xFF; }),
              64 * 15 * x);
  }
}

TEST(QuantizedEdges, RelaxedKeepsZerosAndNans) {
  const auto ones = [](Index) { return 1; };
  Values x(32, 0);
  EXPECT_EQ(product(q8_0, x, Accuracy::relaxed, ones), 0);
  for (const double bad : {NAN, INFINITY}) {
    x[5] = bad;
    EXPECT_TRUE(std::isnan(product(q8_0, x, Accuracy::relaxed, ones)));
  }
}

TEST(QuantizedArguments, AreChecked) {
  const Tensor w(q4_k, {2, 256}, 1);
  const Guarded x(f32, {256}, {1});
  const Guarded y(f32, {2}, {1});
  expect_refusal(
      [&] {
        pack(QuantizedMatrix(w.data(0), q4_k, {2, 100}));
      },
      {"(2, 100)", "multiple of 256"});
  expect_refusal([&] { pack(View(w.data(0), q4_k, {2, 256}, {100, 1})); }, {"whole blocks"});
  expect_refusal([&] { linear(x.view(), w.view(), y.view(), {}, {.plan = "qint"}); },
                 {"needs relaxed"});
  expect_refusal([&] { linear(x.view(), w.view(), MutableView(w.data(0), f32, {2})); },
                 {"overlaps w"});
  expect_refusal([&] { matmul(w.view(), x.view(), y.view()); }, {"q4_k"});
  expect_refusal([&] { quantize(x.view(), MutableView(w.data(0), iq2_s, {256})); },
                 {"cannot write iq2_s"});
}

}  // namespace
}  // namespace cliffless::test
