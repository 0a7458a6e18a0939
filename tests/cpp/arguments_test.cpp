#include <set>

#include "core/overlap.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

class Arguments : public testing::Test {
 protected:
  /// Views at different `place`s do not overlap.
  MutableView view(int place, const Dims& shape) {
    return {memory.data() + Index{1000} * place, shape};
  }

  std::vector<float> memory = std::vector<float>(4000, 1);
};

TEST_F(Arguments, ErrorsNameTheOperationAndTheShapes) {
  expect_refusal(
      [&] {
        matmul(view(0, {2, 3}), view(1, {4, 5}), view(2, {2, 5}));
      },
      {"matmul", "(2, 3)", "(4, 5)"});
  expect_refusal(
      [&] {
        matmul(view(0, {2, 3}), view(1, {3, 5}), view(2, {5, 2}));
      },
      {"(2, 5)", "(5, 2)"});
  expect_refusal(
      [&] {
        matmul(view(0, {2, 3, 3}), view(1, {4, 3, 3}), view(2, {4, 3, 3}));
      },
      {"broadcast"});
  expect_refusal([&] { matmul(view(0, {}), view(1, {3}), view(2, {3})); }, {"scalar"});
  expect_refusal(
      [&] {
        linear(view(0, {2, 3}), view(1, {3, 4}), view(2, {2, 4}));
      },
      {"linear", "(2, 3)", "(3, 4)"});
  expect_refusal(
      [&] {
        linear(view(0, {3}), view(1, {4, 3}), view(2, {4}), view(3, {3}));
      },
      {"bias", "(4,)"});
  expect_refusal([&] { pack(view(0, {1, 2, 3, 4})); }, {"pack", "(1, 2, 3, 4)"});
  expect_refusal(
      [&] {
        unpack(pack(view(0, {2, 3})), view(1, {3, 2}));
      },
      {"unpack", "(2, 3)", "(3, 2)"});
  EXPECT_EQ(memory, std::vector<float>(4000, 1));
}

TEST_F(Arguments, ViewsMustDescribeMemory) {
  const auto with = [&](auto change, const char* word) {
    View a = view(0, {2, 2});
    change(a);
    expect_refusal([&] { matmul(a, view(1, {2, 2}), view(2, {2, 2})); }, {"matmul: a", word});
  };
  with([](View& a) { a.dtype = DType::i32; }, "i32");
  with([](View& a) { a.data = nullptr; }, "null");
  with([](View& a) { a.shape[0] = -2; }, "negative");
  with([](View& a) { a.strides[0] = std::numeric_limits<Index>::min(); }, "spans");
  with([](View& a) { a.strides.pop_back(); }, "strides");
  with([](View& a) { a.offset = 4; }, "only for a device");
  expect_refusal([] { Dims{1, 1, 1, 1, 1, 1, 1, 1, 1}; }, {"at most 8"});
}

TEST_F(Arguments, OptionsAreChecked) {
  const auto with = [&](const Options& options, const std::vector<std::string>& words) {
    expect_refusal(
        [&] {
          matmul(view(0, {2, 2}).transposed(), view(1, {2, 2}), view(2, {2, 2}), options);
        },
        words);
  };
  with({.threads = -1}, {"threads"});
  with({.plan = "fastest"}, {"fastest", "scalar.tiled"});
  with({.plan = "tiled,depth=3"}, {"depth", "kc"});
  with({.plan = "tiled,tm=0"}, {"tm", "1 to"});
  with({.plan = "direct"}, {"matmul:f32:2x2x2:tn", "not contiguous"});
}

TEST_F(Arguments, AnOverlappingOutputIsRefused) {
  const MutableView square = view(0, {4, 4});
  expect_refusal([&] { matmul(square, view(1, {4, 4}), square); }, {"overlaps a"});
  EXPECT_THROW(matmul(square, square, square), OverlapError);
  expect_refusal(
      [&] {
        matmul(view(1, {4, 4}), square, MutableView(memory.data() + 15, {4, 4}));
      },
      {"overlaps b"});
  expect_refusal([&] { linear(view(1, {4}), square, view(2, {4}), view(2, {4})); },
                 {"overlaps bias"});
  expect_refusal(
      [&] {
        matmul(square, square, MutableView(memory.data() + 1000, {4, 4}, {2, 1}));
      },
      {"share memory"});
}

TEST_F(Arguments, DisjointBlocksOfOneMatrixDoNotOverlap) {
  // LU's trailing update: A22 -= A21 · A12.
  for (const Dims& strides : {Dims{60, 1}, Dims{1, 60}}) {
    std::ranges::fill(memory, 1);
    const auto block = [&](Index i, Index j, const Dims& shape) {
      return MutableView(&memory[i * strides[0] + j * strides[1]], shape, strides);
    };
    matmul(block(8, 0, {52, 8}), block(0, 8, {8, 52}), block(8, 8, {52, 52}), -1, 1);
    EXPECT_EQ(std::ranges::count(memory, -7), 52 * 52);
    EXPECT_EQ(std::ranges::count(memory, 1), 4000 - 52 * 52);
  }
}

TEST(Overlap, AgreesWithListingEveryByte) {
  Dice dice(1);
  const std::vector<char> memory(4000);
  int overlapping = 0;
  for (int round = 0; round < 5000; ++round) {
    std::array<View, 2> views;
    std::array<std::set<Index>, 2> bytes;
    for (int i = 0; i < 2; ++i) {
      const Index origin = dice.between(1950, 2050);
      View& view = views[i] = View(&memory[origin], dice.among({DType::f16, DType::f32}), {});
      Index count = size_of(view.dtype);
      for (Index rank = dice.between(1, 3); rank > 0; --rank) {
        view.shape.push_back(dice.between(1, 4));
        view.strides.push_back(dice.between(-20, 20));
        count *= view.shape.back();
      }
      for_each_offset(view.shape, view.strides, [&](Index offset) {
        for (Index byte = 0; byte < size_of(view.dtype); ++byte)
          bytes[i].insert(origin + offset * size_of(view.dtype) + byte);
      });
      ASSERT_EQ(may_overlap_itself(view), std::ssize(bytes[i]) < count) << round;
    }
    const bool shared =
        std::ranges::any_of(bytes[0], [&](Index byte) { return bytes[1].contains(byte); });
    ASSERT_EQ(may_overlap(views[0], views[1]), shared) << round;
    overlapping += shared ? 1 : 0;
  }
  EXPECT_GT(overlapping, 1000);
  EXPECT_LT(overlapping, 4000);
}

}  // namespace
}  // namespace cliffless::test
