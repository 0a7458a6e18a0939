#include <cstring>
#include <thread>

#include "api/packed_storage.hpp"
#include "cpu/targets.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

TEST(Pack, LosesNoBit) {
  Dice dice(1);
  for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
    for (const Index n : {0, 1, 15, 16, 33, 700}) {
      for (const Index k : {0, 1, 33, 130}) {
        const Guarded w(type, {n, k}, dice.one_in(2) ? Dims{k, 1} : Dims{-1, n},
                        Placement::ends_at_guard, 0);
        // Any pattern, signalling NaNs too.
        for_each_offset(w.view().shape, w.view().strides, [&](Index offset) {
          const Index noise = dice.between(0, 0xFFFFFFFF);
          std::memcpy(static_cast<char*>(w.view().data) + offset * size_of(type), &noise,
                      size_of(type));
        });
        w.make_read_only();
        const PackedMatrix packed = pack(w.view(), tested());
        EXPECT_EQ(packed.shape(), (Dims{n, k}));
        // On the CPU, bf16 has an even K, and a byte more for each panel of at least 4 rows.
        const bool pairs = type == DType::bf16 && !on_device();
        EXPECT_LE(packed.bytes(), pairs ? (n + 31) * (k + k % 2) * 2 + ceil_div(n, 4)
                                        : (n + 31) * k * size_of(type));
        const Guarded back(type, {n, k}, {0});
        unpack(packed, back.view());
        EXPECT_TRUE(back.bytes() == w.bytes());
      }
    }
  }
}

TEST(Pack, OutlivesItsSourceAndServesFourThreads) {
  const PackedMatrix w = pack(Guarded(DType::bf16, {90, 300}, {0.5}).view(), tested());
  std::vector<std::jthread> threads;
  for (const double value : {1, 2, 3, 4}) {
    threads.emplace_back([&w, value] {
      const Guarded x(DType::f32, {5, 300}, {value});
      for (int round = 0; round < 10; ++round) {
        const Guarded y(DType::f32, {5, 90}, {0});
        linear(x.view(), w, y.view());
        EXPECT_EQ(y.values(), std::vector<double>(450, 150 * value));
      }
    });
  }
}

/// A framework's graph may hold bytes that 0.1.0 packed, under a name that gave only their width.
TEST(Pack, BytesAreBorrowedOnlyUnderTheirLayoutsName) {
  if (on_device()) GTEST_SKIP();
  const Index width = cpu::best_target().weights_layout(DType::bf16).width;
  std::vector<double> panel;
  for (Index k = 0; k < 3; ++k) {
    for (Index lane = 0; lane < width; ++lane)
      panel.push_back(static_cast<double>(lane < 2 ? 3 * lane + k : 0));
  }
  for (const DType type : {DType::bf16, DType::f16}) {
    const Guarded old(type, {3 * width}, panel);
    const View bytes(old.view().data, DType::f8_e5m2, {1, 6 * width});
    const Guarded y(DType::f32, {2}, {0});
    linear(Guarded(DType::f32, {3}, {100, 10, 1}).view(),
           borrow_packed(bytes, type, {2, 3}, concat("cpu/", width)), y.view());
    EXPECT_EQ(y.values(), (std::vector<double>{12, 345}));
    const std::string other = packed_layout(type == DType::f16 ? DType::bf16 : DType::f16, {});
    expect_refusal(
        [&] {
          borrow_packed(bytes, type, {2, 3}, other);
        },
        {other, packed_layout(type, {})});
  }
}

TEST(Linear, WithNoTermsIsTheBias) {
  const Guarded x(DType::f32, {2, 0}, {0});
  const Guarded w(DType::bf16, {3, 0}, {0});
  const Guarded bias(DType::f16, {3}, {1, 2, 3});
  for (const bool packed : {false, true}) {
    const Guarded y(DType::f32, {2, 3}, {9});
    packed ? linear(x.view(), pack(w.view(), tested()), y.view(), bias.view())
           : linear(x.view(), w.view(), y.view(), bias.view(), tested());
    EXPECT_EQ(y.values(), (std::vector<double>{1, 2, 3, 1, 2, 3}));
  }
}

}  // namespace
}  // namespace cliffless::test
