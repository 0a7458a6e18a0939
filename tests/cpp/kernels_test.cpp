// Every record of the target under test, against the f64 reference.
#include "core/problem_text.hpp"
#include "cpu/targets.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

class EveryKernel : public testing::TestWithParam<const Kernel*> {
 protected:
  /// Returns whether the kernel took the problem.
  bool check(std::string word, Call call = {}, const std::string& parameters = "") {
    if (record_for(DType::bf16).is_relaxed) word += ":relaxed";
    // Each shape of a device's tiles is a program to compile, so these tests keep to a small one.
    const std::string plan =
        GetParam()->name() +
        (GetParam()->family() == "tiles" ? ",rm=4,nv=1,gx=4,gy=4" : for_cpu(parameters));
    if (!applies(word, plan)) return false;
    call.options.plan = plan;
    expect_right(word, call);
    ++ran_;
    return true;
  }

  /// For a product of that type. A device's kernel has no record, and is tried at the CPU's sizes.
  static const cpu::MicroKernel& record_for(DType type) {
    const Problem problem = parse_problem(concat("matmul:", type, ":64"));
    const cpu::MicroKernel* own = GetParam()->micro_kernel(problem);
    return own != nullptr ? *own : cpu::best_target().gemm(problem.accumulator_type());
  }

  /// With activations of the type that the kernel multiplies.
  static std::string linear_of(DType weights, const std::string& size) {
    return concat("linear:", weights, size, ":x=", record_for(weights).a_type);
  }

  /// The layout that the kernel is made for.
  static std::string own_layout() { return GetParam()->family() == "dot" ? ":nt" : ":nn"; }

  void TearDown() override { EXPECT_GT(ran_, 0); }

 private:
  int ran_ = 0;
};

TEST_P(EveryKernel, AtEveryTileEdge) {
  for (const DType type : kRealDTypes) {
    const cpu::MicroKernel& record = record_for(type);
    std::vector<Index> widths;
    // Tiles of few rows are up to 8 vectors wide.
    const Index whole = greater(ceil_div(record.nr, record.lanes), 4);
    for (Index vectors = 1; vectors <= 9;
         vectors = vectors < whole ? vectors + 1 : greater(vectors + 1, 9)) {
      for (const Index more : {-1, 0, 1})
        widths.push_back(greater(vectors * record.lanes + more, 1));
    }
    for (Index m = 1; m <= greater(Index{2} * record.mr, record.a_layout.width) + 1; ++m) {
      for (const Index n : widths) {
        const Index k = ((m + n) % 2 == 0 ? 19 : 4 * record.lanes + 3) + m / 2 % record.kr;
        const std::string size = concat(':', m, 'x', n, 'x', k);
        const Call call{.alpha = 0.5, .beta = static_cast<double>(m % 3)};
        check(concat("matmul:", type, size, own_layout(), ":a=", record.a_type,
                     ":c=", record.accumulator),
              call, ",swap=0");
        if (type != DType::f64) check(linear_of(type, size), {.bias = DType::f32});
      }
    }
  }
}

TEST_P(EveryKernel, AtEveryChunkEdge) {
  for (const Index k : {1, 7, 8, 9, 255, 256, 257, 513, 1023, 1024, 1025, 2100}) {
    for (const DType type : kRealDTypes) {
      check(concat("matmul:", type, ":7x35x", k, own_layout()), {.alpha = -2, .beta = 0.25});
      check(concat("matmul:", type, ":5x18x", k, own_layout()), {}, ",split=2");
    }
    for (const DType type : kRealDTypes)
      check(concat("matmul:", type, ":3x2x", k), {.beta = 0.5}, ",swap=0");
    check(linear_of(DType::bf16, concat(":9x50x", k)));
  }
}

TEST_P(EveryKernel, InEveryLayoutAndMixOfTypes) {
  for (const char* layout : {"nnn", "ntn", "tnn", "ttn", "nnt", "ntt", "tnt", "ttt"}) {
    for (const DType a : kRealDTypes) {
      for (const DType b : kRealDTypes) {
        for (const DType c : kRealDTypes) {
          check(concat("matmul:", b, ":17x19x18:", layout, ":a=", a, ":c=", c),
                {.alpha = 1.5, .beta = -0.5});
        }
      }
    }
  }
}

TEST_P(EveryKernel, TouchesNothingBeyondAnyOperandUpTo17) {
  for (Index m = 1; m <= 17; ++m) {
    for (Index n = 1; n <= 17; ++n) {
      // Each operand meets every pair of its own sizes.
      const Index k = (m + n) % 17 + 1;
      for (const Placement placement : {Placement::ends_at_guard, Placement::starts_at_guard}) {
        for (const DType type :
             {DType::f32, DType::f64, (m + k) % 2 == 0 ? DType::f16 : DType::bf16}) {
          const char* layout = placement == Placement::ends_at_guard ? ":ttt" : ":ntn";
          for (const std::string& each : {own_layout(), std::string(layout)}) {
            check(concat("matmul:", type, ':', m, 'x', n, 'x', k, each),
                  {.beta = 1, .placement = placement});
          }
        }
      }
    }
  }
}

TEST_P(EveryKernel, WithAnyValuesOfItsParameters) {
  const Kernel& kernel = *GetParam();
  const DType own = record_for(DType::f32).b_type;
  Dice dice(1);
  for (int round = 0; round < 150; ++round) {
    std::string parameters = concat(",threads=", dice.between(1, 3));
    for (const Parameter& p : kernel.parameters()) {
      const Index value = p.name == "kc"      ? dice.among<Index>({256, 1024, 2048})
                          : p.name == "split" ? dice.among<Index>({0, 0, 1, 3})
                          : p.name == "tn" && dice.one_in(2)
                              ? 32 * dice.between(1, 3)
                              : dice.between(p.least, lesser(p.most, 60));
      parameters += concat(',', p.name, '=', value);
    }
    const std::string size = concat(':', dice.between(1, 70), 'x', dice.between(1, 110), 'x',
                                    dice.among<Index>({5, 300, 1100}));
    const Call call{.most_terms = 100'000};
    check(concat("matmul:", dice.among({own, own, DType::f64, DType::bf16}), size,
                 dice.among({":nn", ":nn", ":nt", ":tt"})),
          call, parameters);
    check(linear_of(dice.among({own, DType::f16, DType::bf16}), size), call, parameters);
  }
}

INSTANTIATE_TEST_SUITE_P(Table, EveryKernel, testing::ValuesIn(real_product_kernels()),
                         [](const auto& each) {
                           return concat(each.param->target(), '_', each.param->family());
                         });

TEST(SmallProducts, GoThroughTheirBatchInGroupsOfAnySize) {
  for (const char* type : {"f32", "f64", "c64"}) {
    for (const char* size : {"1x1x1", "8", "13x35x4", "27x7x9", "2x3x300"}) {
      for (const char* batch : {"2", "150", "3x41"}) {
        for (const char* threads : {"1", "3"}) {
          const std::string plan = concat("direct,threads=", threads);
          expect_right(
              concat("matmul:", type, ':', size, ":batch=", batch),
              {.options = {.plan = plan}, .alpha = 2, .beta = threads[0] == '1' ? 0 : 0.5});
        }
      }
    }
  }
}

TEST(Dispatch, RunsTheBestTargetThatTheFeatureBitsAllow) {
  if (const char* expected = std::getenv("EXPECTED_ISA")) {
    EXPECT_EQ(name_of(cpu::best_instruction_set().isa), expected);
  }
  for (const Record& record : kernel_table()) {
    const std::string plan = record.kernel->name();
    for (const char* word : {"matmul:f32:20x40x30", "matmul:f16:9x33x70:nt", "matmul:bf16:9x33x70",
                             "matmul:f64:4", "matmul:bf16:9x33x70:relaxed",
                             "linear:q4_0:9x33x64:relaxed", "linear:q8_0:5x33x64:relaxed"}) {
      const Call call{.options = {.plan = plan}, .placement = Placement::starts_at_guard};
      if (record.unavailable != nullptr) {
        expect_refusal([&] { expect_right(word, call); }, {plan, record.unavailable});
      } else if (applies(word, plan)) {
        expect_right(word, call);
      }
    }
  }
  expect_right("linear:bf16:3x100x300", {.placement = Placement::starts_at_guard});
}

TEST(Dispatch, EachCapAllowsWhatItDidWhenTheyWereInOneLine) {
  constexpr std::array kLine = {"scalar", "neon", "neondot", "avx2", "avx512", "avx512vnni"};
  for (std::size_t cap = 0; cap < kLine.size(); ++cap) {
    const Isa most = parse_isa(kLine[cap]);
    for (std::size_t each = 0; each < kLine.size(); ++each)
      EXPECT_EQ(allows(most, parse_isa(kLine[each])), each <= cap) << cap << ' ' << each;
    EXPECT_FALSE(allows(most, Isa::avx_vnni) || allows(most, Isa::avx512_bf16) ||
                 allows(most, Isa::amx));
    EXPECT_EQ(allows(most, Isa::neon_i8mm) || allows(most, Isa::neon_bf16), cap > 2);
  }
  EXPECT_TRUE(allows(Isa::avx_vnni, Isa::avx2) && !allows(Isa::avx_vnni, Isa::avx512));
  EXPECT_TRUE(allows(Isa::avx512_bf16, Isa::avx512_vnni));
}

}  // namespace
}  // namespace cliffless::test
