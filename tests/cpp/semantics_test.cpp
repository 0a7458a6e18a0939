// Small inputs on which other libraries have gone wrong, with their exact answers.
#include <sys/mman.h>

#include <cfenv>
#include <cmath>

#include "core/scalar.hpp"
#include "support.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace cliffless::test {
namespace {

using enum DType;
using Values = std::vector<double>;

/// Runs with the planner's choice (""), and with each kernel forced where it applies.
class Semantics : public testing::TestWithParam<std::string> {
 protected:
  static void multiply(const View& a, const View& b, const MutableView& c, double alpha = 1,
                       double beta = 0) {
    try {
      matmul(a, b, c, alpha, beta, tested({.plan = GetParam()}));
    } catch (const std::invalid_argument& error) {
      ASSERT_NE(std::string(error.what()).find("does not apply"), std::string::npos);
      matmul(a, b, c, alpha, beta, tested());
    }
  }

  /// `rows` copies of `row`, times `column`.
  static void expect_dot(DType in, DType out, const Values& row, const Values& column,
                         double expected) {
    const auto k = std::ssize(row);
    for (const Index rows : {1, 63, 64, 65}) {
      const Guarded c(out, {rows, 1}, {NAN});
      multiply(Guarded(in, {rows, k}, row).view(), Guarded(in, {k, 1}, column).view(), c.view());
      EXPECT_EQ(c.values(), Values(rows, expected));
    }
  }
};

TEST_P(Semantics, BetaZeroNeverReadsC) {
  for (const DType type : kRealDTypes) {
    const Guarded c(type, {2, 2}, {NAN});
    multiply(Guarded(type, {2, 2}, {1, 2, 3, 4}).view(), Guarded(type, {2, 2}, {5, 6, 7, 8}).view(),
             c.view());
    EXPECT_EQ(c.values(), (Values{19, 22, 43, 50}));
  }
}

TEST_P(Semantics, ScratchLeftFullOfNansDoesNoHarm) {
  for (const DType type : kRealDTypes) {
    const Guarded nans(type, {70, 70}, {NAN});
    multiply(nans.view(), nans.view(), Guarded(type, {70, 70}, {0}).view());
    const Guarded c(type, {17, 19}, {NAN});
    multiply(Guarded(type, {17, 5}, {1}).view(), Guarded(type, {5, 19}, {1}).view(), c.view());
    EXPECT_EQ(c.values(), Values(323, 5));
  }
}

TEST_P(Semantics, NoTermsStillScalesC) {
  for (const DType type : kRealDTypes) {
    const Guarded a(type, {2, 0}, {0});
    const Guarded b(type, {0, 2}, {0});
    const Guarded c(type, {2, 2}, {1, -2, -0.0, 4});
    multiply(a.view(), b.view(), c.view(), 1, 2);
    EXPECT_EQ(c.bytes(), Guarded(type, {2, 2}, {2, -4, -0.0, 8}).bytes());
    c.fill({NAN});
    multiply(a.view(), b.view(), c.view());
    EXPECT_EQ(c.bytes(), Guarded(type, {2, 2}, {0}).bytes());
  }
}

TEST_P(Semantics, AnEmptyOutputTouchesNothing) {
  void* const nowhere = nullptr;
  const Guarded full(f32, {3, 3}, {1});
  full.make_read_only();
  multiply(View(nowhere, f32, {0, 3}), full.view(), MutableView(nowhere, f32, {0, 3}));
  multiply(full.view(), View(nowhere, f32, {3, 0}), MutableView(nowhere, f32, {3, 0}));
  multiply(View(nowhere, f32, {0, 3, 3}), full.view(),
           MutableView(full.view().data, f32, {0, 3, 3}), 1, 2);
  EXPECT_EQ(full.values(), Values(9, 1));
}

TEST_P(Semantics, AlphaZeroNeverReadsTheOperands) {
  for (const DType type : kRealDTypes) {
    const Guarded c(type, {1, 1}, {3});
    const Guarded infinity(type, {1, 1}, {INFINITY});
    multiply(Guarded(type, {1, 1}, {NAN}).view(), infinity.view(), c.view(), 0, 2);
    EXPECT_EQ(c.values(), Values{6});
    multiply(Guarded(type, {1, 1}, {0}).view(), infinity.view(), c.view());
    EXPECT_TRUE(std::isnan(c.values()[0]));
  }
}

TEST_P(Semantics, AnInfinitySpoilsOnlyItsOwnRow) {
  const Guarded a(f32, {5, 11}, {1});
  const Guarded c(f32, {5, 13}, {0});
  set_element(a.view().data, f32, 54, INFINITY);
  multiply(a.view(), Guarded(f32, {11, 13}, {1}).view(), c.view());
  Values expected(52, 11);
  expected.resize(65, INFINITY);
  EXPECT_EQ(c.values(), expected);
}

TEST_P(Semantics, NegativeStridesAndGaps) {
  for (const DType type : kRealDTypes) {
    const Guarded reversed(type, {2, 2}, {-2, -1}, Placement::ends_at_guard, 0);
    reversed.fill({4, 3, 2, 1});
    for (const Dims& strides : {Dims{2, 1}, Dims{1, 2}, Dims{-8, -2}}) {
      const Guarded c(type, {2, 2}, strides, Placement::starts_at_guard, 0);
      const std::string around = c.surroundings();
      multiply(reversed.view(), reversed.view(), c.view());
      EXPECT_EQ(c.values(), (Values{22, 15, 10, 7}));
      EXPECT_EQ(c.surroundings(), around);
    }
  }
}

TEST_P(Semantics, OffsetsPastTwoToThe31) {
  constexpr Index kStride = Index{1} << 30;
  constexpr Index kBytes = (2 * kStride + 2) * 4;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  for (Index i = 0; i < 6; ++i)
    set_element(memory, f32, i / 2 * kStride + i % 2, static_cast<double>(i + 1));
  const View rows(memory, f32, {3, 2}, {kStride, 1});
  const Guarded ones(f32, {2}, {1});
  const Guarded c(f32, {3}, {NAN});
  multiply(rows, ones.view(), c.view());
  EXPECT_EQ(c.values(), (Values{3, 7, 11}));
  multiply(ones.view(), rows.transposed(), c.view(), 2);
  EXPECT_EQ(c.values(), (Values{6, 14, 22}));
  multiply(Guarded(f32, {3, 2}, {1, 2, 3, 4, 5, 6}).view(), ones.view(),
           MutableView(memory, f32, {3}, {kStride}));
  EXPECT_EQ(element_at(memory, f32, 2 * kStride), 11);
  munmap(memory, kBytes);
}

TEST_P(Semantics, KeepsEveryBitOfF32) {
  Values identity(65, 0);
  identity[0] = 1;
  const Guarded c(f32, {64, 64}, {NAN});
  multiply(Guarded(f32, {64, 64}, {1 + 0x1p-20}).view(), Guarded(f32, {64, 64}, identity).view(),
           c.view());
  EXPECT_EQ(c.values(), Values(4096, 1 + 0x1p-20));
}

TEST_P(Semantics, SumsAreF32AndRoundedOnce) {
  expect_dot(bf16, bf16, Values(1024, 1), {1}, 1024);
  expect_dot(f16, f16, {200, 200, -200}, {200}, 40000);
  expect_dot(bf16, f32, {256, 1}, {1}, 257);
  Values large_then_small(8193, 0.125);
  large_then_small[0] = 65536;
  expect_dot(bf16, bf16, large_then_small, {1}, 66560);
  expect_dot(f64, bf16, {1, 0x1p-8, 0x1p-40}, {1}, 1 + 0x1p-7);
}

TEST_P(Semantics, IgnoresAndKeepsTheCallersFloatingPointMode) {
  const Guarded tiny(f32, {70, 300}, {0x1p-140});
  const Guarded ones(f32, {300, 70}, {1});
  const Guarded subnormal(f32, {70, 70}, {0});
  const Guarded a(f32, {1, 2}, {1, 0x1p-30});
  const Guarded rounded(f32, {1, 1}, {0});
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  constexpr unsigned kFlush = 0x8040;
  _mm_setcsr(_mm_getcsr() | kFlush);
#endif
  multiply(tiny.view(), ones.view(), subnormal.view());
  multiply(a.view(), View(ones.view().data, f32, {2, 1}), rounded.view());
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
#if defined(__x86_64__)
  EXPECT_EQ(_mm_getcsr() & 0xFFC0, kFlush | 0x5F80);
#endif
  std::fesetenv(&saved);
  EXPECT_EQ(subnormal.values(), Values(4900, 300 * 0x1p-140));
  EXPECT_EQ(rounded.values(), Values{1});
}

#if defined(__x86_64__)
TEST(Scalars, AreNotFlushedByTheCallersFloatingPointMode) {
  struct Case {
    DType type;
    double element;
    std::complex<double> alpha;
    std::complex<double> beta;
  };
  for (const Index size : {4, 70}) {
    for (const auto& [type, element, alpha, beta] :
         {Case{f64, 1e150, 1e-310, 0}, Case{f64, 1e150, 0, 1e-310}, Case{f32, 1e15, 1e-40, 0},
          Case{f32, 1e15, 0, 1e-40}, Case{c128, 1e150, {0, 1e-310}, 0},
          Case{c128, 1e150, 0, {0, 1e-310}}, Case{c64, 1e15, {0, 1e-40}, 0}}) {
      const Guarded x(type, {size, size}, {element});
      const std::array<Guarded, 2> results = {Guarded(type, {size, size}, {element}),
                                              Guarded(type, {size, size}, {element})};
      const unsigned saved = _mm_getcsr();
      for (const unsigned flush : {0U, 0x8040U}) {
        _mm_setcsr(saved | flush);
        matmul(x.view(), x.view(), results[flush == 0 ? 0 : 1].view(), alpha, beta);
      }
      _mm_setcsr(saved);
      EXPECT_NE(results[0].values()[0], 0) << type << ' ' << alpha << beta;
      EXPECT_EQ(results[1].values(), results[0].values()) << type << ' ' << alpha << beta;
    }
  }
}
#endif

std::vector<std::string> plans() {
  std::vector<std::string> result = kernels_for("matmul:f32:64");
  result.emplace_back();
  return result;
}

INSTANTIATE_TEST_SUITE_P(Plans, Semantics, testing::ValuesIn(plans()), [](const auto& each) {
  return each.param.empty() ? "chosen" : each.param;
});

/// Through a product with 1, which takes the vector conversions in both directions.
TEST(SixteenBitTypes, WidenExactlyAndRoundToNearestEven) {
  const Guarded one(f32, {1, 1}, {1});
  for (const DType type : {f16, bf16}) {
    const Index finite = type == f16 ? 0x7C00 : 0x7F80;
    std::vector<std::uint16_t> bits(finite + 2);
    for (Index i = 0; i < finite + 2; ++i) bits[i] = static_cast<std::uint16_t>(i);
    std::vector<float> wide(bits.size());
    matmul(one.view(), View(bits.data(), type, {1, finite + 2}),
           MutableView(wide.data(), {1, finite + 2}), tested());
    const int fraction_bits = type == f16 ? 10 : 7;
    const int least_exponent = type == f16 ? -24 : -133;
    std::vector<float> probes;
    std::vector<std::uint16_t> expected;
    for (int i = 0; i < finite; ++i) {
      const int exponent = std::max(i >> fraction_bits, 1) - 1;
      const double unit = std::ldexp(1, least_exponent + exponent);
      ASSERT_EQ(wide[i], (i - (exponent << fraction_bits)) * unit);
      const auto tie = static_cast<float>(wide[i] + unit / 2);
      probes.insert(probes.end(), {std::nextafter(tie, 0.0F), tie, -std::nextafter(tie, INFINITY)});
      for (const int code : {i, i + i % 2, (i + 1) | 0x8000})
        expected.push_back(static_cast<std::uint16_t>(code));
    }
    EXPECT_EQ(wide[finite], INFINITY);
    EXPECT_TRUE(std::isnan(wide[finite + 1]));
    probes.push_back(float_of(0x7FFFFFFF));
    std::vector<std::uint16_t> narrow(probes.size());
    matmul(one.view(), View(probes.data(), {1, std::ssize(probes)}),
           MutableView(narrow.data(), type, {1, std::ssize(probes)}), tested());
    EXPECT_GT(narrow.back() & 0x7FFF, finite);
    narrow.pop_back();
    EXPECT_TRUE(narrow == expected);
  }
}

}  // namespace
}  // namespace cliffless::test
