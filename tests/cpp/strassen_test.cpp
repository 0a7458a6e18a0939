#include <cmath>

#include "core/problem_text.hpp"
#include "cpu/model.hpp"
#include "cpu/targets.hpp"
#include "measure/reference.hpp"
#include "plan/planner.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

struct Method {
  DType type;
  int levels;

  std::string plan() const {
    return concat(is_complex(type) ? "3m" : "strassen", ",levels=", levels);
  }
};

constexpr std::array<Method, 10> kMethods = {{{DType::f32, 1},
                                              {DType::f32, 2},
                                              {DType::f64, 1},
                                              {DType::f64, 2},
                                              {DType::c64, 0},
                                              {DType::c64, 1},
                                              {DType::c64, 2},
                                              {DType::c128, 0},
                                              {DType::c128, 1},
                                              {DType::c128, 2}}};

std::vector<double> small_integers(Dice& dice) {
  std::vector<double> values(1009);
  for (double& value : values) value = static_cast<double>(dice.between(-3, 3));
  return values;
}

// The norm-wise bound is too loose to show a term that is lost at an edge. This does.
TEST(Strassen, IsExactOnSmallIntegersAtAnySizeLayoutAndCut) {
  Dice dice(1);
  for (int round = 0; round < 160 && !HasFailure(); ++round) {
    const Method method = kMethods[round % kMethods.size()];
    const DType input =
        method.type == DType::f32 ? dice.among({DType::f32, DType::f16, DType::bf16}) : method.type;
    std::array<Index, 3> sizes{};
    for (Index& size : sizes) size = dice.between(1, dice.among<Index>({6, 40}));
    if (round % 3 == 0) sizes[dice.between(0, 2)] = dice.between(100, 300 << method.levels);
    // The last rows and columns of a block may lie wholly beyond the matrix.
    if (round % 7 == 1) sizes = {15 << method.levels | 3, 48 << method.levels | 1, 9};
    const auto [m, n, k] = sizes;
    const auto make = [&](DType type, Index rows, Index cols) {
      Guarded x(type, {rows, cols}, dice.one_in(2) ? Dims{cols, 1} : Dims{1, rows},
                static_cast<Placement>(dice.between(0, 2)), 1);
      x.fill(small_integers(dice));
      return x;
    };
    const Guarded a = make(input, m, k);
    const Guarded b = make(input, k, n);
    const Guarded c = make(method.type, m, n);
    const Guarded classical(method.type, {m, n}, c.values());
    const std::complex<double> alpha(2, is_complex(input) ? dice.among({0.0, -1.0}) : 0);
    const double beta = dice.among({0.0, 1.0, -3.0});
    if (beta == 0) c.fill({NAN});
    const std::string around = c.surroundings();
    std::string plan = concat(method.plan(), ",swap=", dice.between(0, 1));
    plan += dice.among({",threads=1", ",threads=3,team=1", ",threads=2,team=0,tm=24,tn=48"});
    plan += dice.among({"", ",kc=128,mc=8"});
    SCOPED_TRACE(concat(input, ' ', m, 'x', n, 'x', k, ' ', plan));
    const View left = dice.one_in(2) ? a.view() : a.view().conjugated();
    const View right = dice.one_in(2) ? b.view() : b.view().conjugated();
    matmul(left, right, c.view(), alpha, beta, {Accuracy::relaxed, 0, plan});
    matmul(left, right, classical.view(), alpha, beta);
    EXPECT_TRUE(c.values() == classical.values());
    EXPECT_TRUE(c.surroundings() == around);
  }
}

TEST(Strassen, IsWithinItsBoundOnRandomMatrices) {
  for (const Method& method : kMethods) {
    const std::string plan = method.plan();
    expect_right(concat("matmul:", method.type, ":37x101x70:batch=2:relaxed"),
                 {.options = {.plan = plan}, .alpha = 0.7, .beta = 0.3, .most_terms = 1 << 16});
  }
  expect_right("matmul:bf16:37x101x70:relaxed", {.options = {.plan = "strassen"}});
  expect_right("linear:f16:37x101x70:unpacked:relaxed",
               {.options = {.plan = "strassen"}, .bias = DType::f32});
}

TEST(Strassen, KeepsItsOwnBoundOnBadlyScaledMatricesButNotTheClassicalOne) {
  for (const Method& method : kMethods) {
    const std::string plan = method.plan();
    const Guarded a(method.type, {32, 48}, {48, 1}, Placement::ends_at_guard, 1);
    const Guarded b(method.type, {48, 40}, {40, 1}, Placement::ends_at_guard, 2);
    const Guarded c(method.type, {32, 40}, {0});
    // Rows of A and of B from 2^-24 to 2^24, with imaginary parts far smaller than the real ones.
    for (const Guarded* x : {&a, &b}) {
      std::vector<double> values = x->values();
      const Index length = std::ssize(values) / x->view().shape[0];
      for (Index i = 0; i < std::ssize(values); ++i)
        values[i] =
            std::ldexp(values[i], static_cast<int>(i / length * 11 % 49 - 24 -
                                                   (is_complex(method.type) ? i % 2 * 20 : 0)));
      x->fill(values);
    }
    matmul(a.view(), b.view(), c.view(), {Accuracy::relaxed, 0, plan});
    ProductClaim claim{.a = a.view(), .b = b.view(), .c = c.view(), .shortcuts = {method.levels}};
    EXPECT_EQ(find_error(claim).value_or(""), "") << method.type << plan;
    claim.shortcuts.levels = std::nullopt;
    EXPECT_EQ(find_error(claim).has_value(), method.levels > 0) << method.type << plan;
  }
}

TEST(Strassen, APlanFittedToALargerProblemStaysWithinItsParameters) {
  const Problem small = parse_problem("matmul:c64:100:relaxed");
  const Problem large = parse_problem("matmul:c64:300x100x1500:relaxed");
  const Plan plan = choose_plan(small, 1, "3m,levels=0,swap=0,mc=128");
  const std::string fitted = to_string(plan.kernel->refit(plan, small, large));
  expect_right(to_string(large), {.options = {.plan = fitted}, .most_terms = 1 << 16});
}

TEST(Strassen, IsChosenByCostAndOnlyWhenRelaxed) {
  // With AMD's model: on Ice Lake it was slower at every size that was timed.
  const cpu::CpuModel model = cpu::model_for("AuthenticAMD", "", cpu::best_target().lanes(), {});
  const std::vector<Record> table =
      make_cpu_table(model, [](const cpu::InstructionSet& set) { return cpu::unavailable(set); });
  const auto family = [&](const char* word) {
    return modelled_plan(parse_problem(word), 2, table).kernel->family();
  };
  EXPECT_EQ(family("matmul:f32:8192:relaxed"), "strassen");
  EXPECT_EQ(family("matmul:c128:2048:relaxed"), "3m");
  EXPECT_NE(family("matmul:f32:100:relaxed"), "strassen");
  EXPECT_NE(family("matmul:f32:8192"), "strassen");
  expect_refusal([] { choose_plan(parse_problem("matmul:c64:2048"), 2, "3m"); }, {"relaxed"});
}

}  // namespace
}  // namespace cliffless::test
