// The kernels that only CUDA has.
#include <cmath>

#include "core/dtype.hpp"
#include "tensor_support.hpp"

namespace cliffless::test {
namespace {

using enum DType;
using Values = std::vector<double>;

class CudaKernels : public testing::Test {
  void SetUp() override {
    if (!on_cuda()) GTEST_SKIP();
  }
};

void expect_right_in(const std::string& word, const std::string& plan,
                     Placement placement = Placement::starts_at_guard, DType bias = f32) {
  Call call{.options = {.plan = plan}, .placement = placement, .most_terms = 2'000'000};
  word.starts_with("linear") ? void(call.bias = bias) : void(call.beta = 0.5);
  expect_right(word, call);
}

TEST_F(CudaKernels, TensorCoresTakeAnyLayoutAndEdge) {
  const std::string type = applies("matmul:bf16:9", "mma") ? "bf16" : "f16";
  for (const char* size : {"1x32x128", "8x68x168", "7x4x8"}) {
    for (const char* layout : {":nt", ":nn"})
      expect_right_in(concat("matmul:", type, ':', size, layout), "mma,rm=1,gy=2,team=2,unroll=2");
  }
  for (const char* rest : {":13x37x75:nt", ":5x3x9:ttt:batch=2", ":17x66x130"})
    expect_right_in("matmul:f16" + std::string(rest), "mma,rm=2,gy=1,team=4,unroll=1",
                    Placement::ends_at_guard);
  expect_right_in("linear:f16:33x70x520:x=f16", "mma");
  expect_right_in("linear:q4_0:9x70x160:relaxed:x=f16", "mma");
  expect_right_in("linear:q5_k:20x35x1280:relaxed:x=f16:unpacked", "mma,gy=2,team=2,unroll=4");
}

TEST_F(CudaKernels, TensorCoresTakeCodesInAnyTileAndSplit) {
  for (const char* word : {"linear:q4_0:19x70x608:x=f16", "linear:q6_k:9x33x768:x=f16:unpacked"})
    expect_right_in(word, "qmma,rm=2,nv=1,gx=2,gy=1,tk=128,split=2", Placement::ends_at_guard);
  if (!applies("linear:q4_0:1x8x32", "qmma")) return;
  for (const char* word : {"linear:q4_k:35x140x512", "linear:q8_0:17x40x96:x=bf16:y=bf16:tnt",
                           "linear:fp8:3x9x64:relaxed"})
    expect_right_in(word, "qmma,rm=1,nv=2,gx=1,gy=2,tk=64,split=1");
}

/// One activation in each row picks out a weight, and so shows its own error beside no larger one.
TEST_F(CudaKernels, CodesAndPlanesKeepSmallWeightsAndSpecialValues) {
  const Values special = {1, 0x1.fffffep0, INFINITY, NAN, 0x1.234566p-120, 0x1p-140, 0x1.8p127};
  Values rows(special.size() * 32);
  for (std::size_t i = 0; i < special.size(); ++i) rows[33 * i] = special[i];
  const Guarded x(f32, {std::ssize(special), 32}, rows);
  const auto expect_as_on_the_cpu = [&](const View& w, const char* plan) {
    const Guarded ours(f32, {std::ssize(special), w.shape[0]}, {0});
    const Guarded theirs(f32, ours.view().shape, {0});
    linear(x.view(), w, ours.view(), {}, tested({.plan = plan}));
    linear(x.view(), w, theirs.view());
    const Values got = ours.values();
    const Values expected = theirs.values();
    for (std::size_t i = 0; i < got.size(); ++i) {
      ASSERT_TRUE(got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i])) ||
                  std::abs(got[i] - expected[i]) <= 12 * 0x1p-24 * std::abs(expected[i]) + 0x1p-148)
          << plan << ' ' << i << ": " << got[i] << ", not " << expected[i];
    }
  };
  if (!applies("linear:q4_0:1x8x32", "qmma")) return;
  expect_as_on_the_cpu(Guarded(q5_1, {300, 32}, {32, 1}, Placement::ends_at_guard, 1).view(),
                       "qmma");
  expect_as_on_the_cpu(Guarded(f16, {24, 32}, {0.5, 0, 1.001, 0x1p-24, -65504}).view(), "split");
}

TEST_F(CudaKernels, TensorCoresTakeWeightsAtAnyAddress) {
  for (const char* sizes : {"3x37x41", "8x64x301", "5x33x168:sb=1x171"}) {
    for (const Placement placement : {Placement::starts_at_guard, Placement::ends_at_guard})
      expect_right_in(concat("matmul:f16:", sizes, std::strchr(sizes, ':') != nullptr ? "" : ":nt"),
                      "mma,rm=1,gy=1,team=2,unroll=2", placement);
  }
}

TEST_F(CudaKernels, TheLibraryRunsOrSaysWhyNot) {
  const auto stream = gpu::open_stream(tested_device());
  for (const char* word : {"matmul:f16:96x64x128", "matmul:f32:33x35x37:tt", "matmul:c64:16"})
    EXPECT_EQ(fallback_of(*stream, word, "cublaslt"), "") << word;
  EXPECT_EQ(fallback_of(*stream, "matmul:f16:33x35x37", "staged"), "");
  if (!on_emulated_cuda()) return;
  EXPECT_EQ(fallback_of(*stream, "matmul:f16:33x35x37", "cublaslt"),
            "staged ran: cuBLASLt offers no algorithm (status 15)");
  EXPECT_EQ(fallback_of(*stream, "matmul:c64:16", "cublaslt,choice=3"),
            "tiles ran: cuBLASLt refuses the product (status 15)");
  const Problem odd = parse_problem("matmul:f16:33x35x37", tested_device());
  const Plan plan = choose_plan(odd, 1, "cublaslt");
  EXPECT_EQ(plan.kernel->caveat(odd, plan),
            "staged would run: cuBLASLt offers no algorithm (status 15)");
}

TEST_F(CudaKernels, TheMatvecTakesAnyShareOfRowsAndOfK) {
  for (const char* plan : {"gx=8,warps=2,unroll=4,rm=2", "gx=1,warps=1,unroll=1,rm=3"}) {
    expect_right_in("linear:q4_1:5x70x1184:x=bf16", concat("qwarp,", plan));
    expect_right_in("linear:q2_k:2x33x2304:relaxed:tnt", concat("qwarp,rounded=1,", plan));
  }
  expect_refusal([] { expect_right_in("linear:q4_0:1x8x32", "qwarp,rounded=1"); }, {"relaxed"});
  expect_refusal([] { expect_right_in("linear:q4_0:1x8x32", "mma"); }, {"relaxed"});
}

TEST_F(CudaKernels, TheRoundedMatvecKeepsZerosNansAndExtremes) {
  std::vector<std::uint8_t> block(34, 0x80);
  block[0] = 0x00;
  block[1] = 0x3C;
  const auto product = [&](const Values& x) {
    const Guarded y(f32, {1}, {1});
    linear(Guarded(f32, {32}, x).view(), QuantizedMatrix(block.data(), q8_0, {1, 32}), y.view(), {},
           tested({.accuracy = Accuracy::relaxed, .plan = "qwarp,rounded=1"}));
    return y.values()[0];
  };
  EXPECT_EQ(product({0}), 0);
  for (const double x : {-127.0, 127.0, 1e30})
    EXPECT_NEAR(product({x}), -128 * 32 * x, 4e-3 * std::abs(x));
  for (const double bad : {NAN, INFINITY}) EXPECT_TRUE(std::isnan(product({1, 2, bad})));
}

TEST_F(CudaKernels, TheLibraryTakesBiasesBatchesAndConjugates) {
  for (const DType type : {f32, f16}) {
    for (const DType bias : {f32, f16}) {
      for (const char* rest : {":9x24x72:unpacked", ":9x1x8", ":1x7x5", ":9x24x16:ntt"})
        expect_right_in(concat("linear:", type, rest, ":x=", type, ":y=", type), "cublaslt",
                        Placement::ends_at_guard, bias);
    }
  }
  for (const char* word : {"matmul:f64:5x6x7:batch=2x3", "matmul:f16:8x1x16:batch=3:c=f32",
                           "matmul:c64:5x6x7:tt:conj=ab", "matmul:c128:1x6x7:ntt:conj=a"})
    expect_right_in(word, "cublaslt,choice=2");
  EXPECT_FALSE(applies("matmul:c64:5x6x7:conj=a", "cublaslt"));
}

TEST_F(CudaKernels, SlabsCoverWhatTheWorkspaceCannotHold) {
  for (const char* word :
       {"matmul:f32:260x131x523:a=f16", "matmul:f32:131x264x520:tnt:b=f16",
        "linear:q4_k:140x300x512", "linear:q8_0:3x2100x256:relaxed:x=f16:y=f16:unpacked"})
    expect_right_in(word, "staged,megabytes=1");
  for (const char* word : {"matmul:bf16:270x300x301:tn", "linear:bf16:9x2000x264:x=bf16"})
    expect_right_in(word, "scaled,megabytes=1");
  for (const char* word :
       {"linear:bf16:150x264x520", "matmul:f32:131x140x75:tn:b=f16", "matmul:f32:16x9x24:a=bf16"}) {
    if (applies(word, "split")) expect_right_in(word, "split,megabytes=1");
  }
  expect_right_in("matmul:bf16:9x10x11:nt:batch=2x2", "scaled");
  expect_refusal([] { expect_right_in("matmul:f32:200x200x2000", "staged,megabytes=1"); },
                 {"too long for its workspace"});
}

/// Each row of A and each column of B is a power of two times small integers, so sums are exact.
/// The first `strays` rows end in a value far below the others, which the last columns pick out.
TEST_F(CudaKernels, ScalingToF16LosesNothing) {
  constexpr Index kSide = 20;
  constexpr Index kDepth = 19;
  for (const Index strays : {0, 1, 2, 9}) {
    for (const double special : {1.0, double{INFINITY}, double{NAN}}) {
      Dice dice(strays);
      std::array<Values, 2> lines;
      for (Values& values : lines) {
        for (Index line = 0; line < kSide; ++line) {
          const int exponent = static_cast<int>(dice.between(-25, 50));
          for (Index k = 0; k < kDepth; ++k) {
            const bool is_stray = line < strays && &values == lines.data();
            const bool meets_stray = line >= kSide - strays && &values != lines.data();
            const Index digits = dice.between(1, 200) * (meets_stray && k + 1 < kDepth ? 0 : 1);
            values.push_back(is_stray && k + 1 == kDepth ? std::ldexp(3, exponent - 35)
                                                         : std::ldexp(digits, exponent));
          }
        }
      }
      lines[0][11 * kDepth] *= special;
      const Guarded a(bf16, {kSide, kDepth}, lines[0]);
      const Guarded b(bf16, {kSide, kDepth}, lines[1]);
      const auto product = [&](const Options& options, bool turned) {
        const Guarded c(f32, {kSide, kSide}, {0});
        turned ? matmul(b.view(), a.view().transposed(), c.view().transposed(), options)
               : matmul(a.view(), b.view().transposed(), c.view(), options);
        Values values = c.values();
        std::ranges::replace_if(
            values, [](double x) { return std::isnan(x); }, -1);
        return values;
      };
      const Values expected = product({}, false);
      for (const bool turned : {false, true})
        EXPECT_EQ(product(tested({.plan = "scaled"}), turned), expected)
            << strays << ' ' << special;
    }
  }
}

}  // namespace
}  // namespace cliffless::test
