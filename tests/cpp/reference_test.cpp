#include "measure/reference.hpp"

#include <cmath>

#include "support.hpp"

namespace cliffless::test {
namespace {

/// Whether `got` passes as the sum of the terms, in an output of this type.
bool passes(std::array<float, 3> terms, double got, DType output = DType::f32) {
  const std::array<float, 3> ones = {1, 1, 1};
  double c = 0;
  set_element(&c, output, 0, got);
  return !find_error(
      {View(terms.data(), {1, 3}), View(ones.data(), {3, 1}), View(&c, output, {1, 1})});
}

TEST(Reference, AllowsAnOverflowOnlyWhereTheTermsCanCauseOne) {
  EXPECT_TRUE(passes({3e38F, 3e38F, 1}, INFINITY));
  EXPECT_FALSE(passes({3e38F, 3e38F, 1}, 3e38));
  EXPECT_TRUE(passes({3e38F, 3e38F, -3e38F}, INFINITY));
  EXPECT_TRUE(passes({3e38F, 3e38F, -3e38F}, 3e38));
  EXPECT_FALSE(passes({1e38F, 1e38F, 1e38F}, INFINITY));
  EXPECT_FALSE(passes({INFINITY, 1, 1}, NAN));
  EXPECT_TRUE(passes({-6e4F, -6e4F, 1}, -INFINITY, DType::f16));
  EXPECT_FALSE(passes({-6e4F, -6e4F, 1}, INFINITY, DType::f16));
  EXPECT_FALSE(passes({6e4F, 1, 1}, INFINITY, DType::f16));
}

}  // namespace
}  // namespace cliffless::test
