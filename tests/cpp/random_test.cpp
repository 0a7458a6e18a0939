// Seeded shapes, strides and broadcasts, through the planner's own choice.
#include <numeric>

#include "measure/reference.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

Index random_size(Dice& dice) { return dice.between(1, dice.among<Index>({3, 20, 20, 70})); }

/// Axes in any order, with gaps, reversals and, for inputs, repeats.
Dims random_strides(Dice& dice, const Dims& shape, bool input) {
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (int i = 1; i < shape.size(); ++i) {
    if (dice.one_in(3)) std::swap(order[i], order[dice.between(0, i)]);
  }
  Dims strides = shape;
  Index stride = dice.one_in(6) ? 2 : 1;
  for (const int axis : order) {
    strides[axis] = input && dice.one_in(15) ? 0 : dice.one_in(6) ? -stride : stride;
    stride = stride * shape[axis] + dice.among<Index>({0, 0, 3});
  }
  return strides;
}

/// `view` with the rank of `like`, and stride 0 along the axes that it broadcasts.
View broadcast(const View& view, const Dims& like) {
  View result(view.data, view.dtype, like);
  for (int back = 1; back <= like.size(); ++back) {
    const int axis = view.rank() - back;
    result.strides[like.size() - back] = axis < 0 || view.shape[axis] == 1 ? 0 : view.strides[axis];
    if (back <= 2) result.shape[like.size() - back] = view.shape[axis];
  }
  return result;
}

void expect_random_products(int first_seed) {
  for (int seed = first_seed; seed < first_seed + 300 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Dice dice(seed);
    Dims a_shape;
    Dims b_shape;
    for (Index axis = dice.among<Index>({0, 0, 1, 3}); axis > 0; --axis) {
      const Index extent = dice.between(1, 3);
      if (!a_shape.empty() || !dice.one_in(4)) a_shape.push_back(dice.one_in(4) ? 1 : extent);
      if (!b_shape.empty() || !dice.one_in(3)) b_shape.push_back(dice.one_in(3) ? 1 : extent);
    }
    const Index k = dice.one_in(10) ? dice.between(0, 1500) : random_size(dice);
    a_shape.push_back(random_size(dice));
    a_shape.push_back(k);
    b_shape.push_back(k);
    b_shape.push_back(random_size(dice));
    const Dims c_shape = matmul_shape(a_shape, b_shape);

    // A device compiles a program for each common mix of types.
    const auto any_type = [&] { return kRealDTypes[dice.between(0, on_device() ? 1 : 3)]; };
    const DType usual = any_type();
    const auto type = [&] { return dice.one_in(4) ? any_type() : usual; };
    const auto placement = static_cast<Placement>(dice.between(0, 2));
    const Guarded a(type(), a_shape, random_strides(dice, a_shape, true), placement, 1);
    const Guarded b(type(), b_shape, random_strides(dice, b_shape, true), placement, 2);
    const Guarded c(type(), c_shape, random_strides(dice, c_shape, false), placement, 3);
    const Guarded old_c(c.view().dtype, c_shape, c.view().strides, placement, 3);
    a.make_read_only();
    b.make_read_only();
    const double alpha = dice.among({1.0, 1.0, -0.3, 0.0});
    const double beta = dice.among({0.0, 0.0, 1.0, 1.7});
    const std::string around = c.surroundings();

    const auto place = [&](const Guarded& x) {
      return Placed(x, k == 0 ? Placement::misaligned : placement);
    };
    const Placed result = place(c);
    matmul(place(a).view, place(b).view, result.view, alpha, beta,
           tested({dice.among({Accuracy::strict, Accuracy::relaxed}), dice.among({1, 2, 5})}));
    result.fetch();
    EXPECT_EQ(find_error({broadcast(a.view(), c_shape), broadcast(b.view(), c_shape), c.view(),
                          alpha, beta, old_c.view()})
                  .value_or(""),
              "");
    EXPECT_TRUE(c.surroundings() == around);
  }
}

// On a device these compile some 200 programs, so they come in parts that can run at once.
TEST(RandomProducts, AreWithinTheBound1) { expect_random_products(0); }
TEST(RandomProducts, AreWithinTheBound2) { expect_random_products(300); }
TEST(RandomProducts, AreWithinTheBound3) { expect_random_products(600); }
TEST(RandomProducts, AreWithinTheBound4) { expect_random_products(900); }

TEST(RandomProducts, LinearWithBiasIsWithinTheBound) {
  Dice dice(2);
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    const auto type = [&] { return dice.among({DType::f32, DType::f16, DType::bf16}); };
    std::string word = concat("linear:", type());
    for (const char separator : {':', 'x', 'x'})
      word += concat(separator, random_size(dice) * dice.between(1, 3));
    word += concat(":x=", type());
    word += concat(":y=", type());
    word += dice.among({":nn", ":nn", ":tn", ":nt", ":nnt"});
    word += dice.among({":packed", ":unpacked"});
    word += dice.among({"", "", ":batch=2:ldx=250"});
    expect_right(word, {.bias = type(), .placement = Placement::misaligned, .most_terms = 200'000});
  }
}

TEST(LargeProducts, CrossEveryCacheBlock) {
  for (const char* word :
       {"matmul:f32:410x530x270", "matmul:bf16:270x4400x20:nt", "matmul:f64:4200x30x40:tn",
        "matmul:f16:3x9000x300", "linear:bf16:200x330x520", "matmul:f32:13x13x13:batch=300"}) {
    expect_right(word, {.options = {.threads = 3}, .most_terms = 1 << 20});
  }
}

TEST(Reference, FindsOneWrongElement) {
  const Guarded a(DType::f32, {40, 64}, {1});
  const Guarded b(DType::f32, {64, 30}, {1});
  const Guarded c(DType::f32, {40, 30}, {64});
  const ProductClaim claim{a.view(), b.view(), c.view()};
  EXPECT_FALSE(find_error(claim));
  set_element(c.view().data, DType::f32, 7 * 30 + 11, 64.001);
  EXPECT_NE(find_error(claim).value_or("").find("(7, 11)"), std::string::npos);
  set_element(c.view().data, DType::f32, 7 * 30 + 11, NAN);
  EXPECT_TRUE(find_error(claim, 1)) << "a sampled check must still see an unwritten element";
}

}  // namespace
}  // namespace cliffless::test
