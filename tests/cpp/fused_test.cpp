// Activations, gates and `grouped_linear`.
#include <cmath>
#include <cstring>
#include <numbers>

#include "api/projections.hpp"
#include "core/dtype.hpp"
#include "core/operands.hpp"
#include "gpu/transfer.hpp"
#include "seeds.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

constexpr std::array kActivations = {Activation::none, Activation::relu, Activation::gelu,
                                     Activation::gelu_tanh, Activation::silu};
/// docs/accuracy.md: in units of u·|z|; and the steepest slope of any activation.
constexpr double kActivationUnits = 6;
constexpr double kSteepest = 1.13;

double exactly(Activation activation, double z) {
  switch (activation) {
    case Activation::none:
      return z;
    case Activation::relu:
      return std::max(z, 0.0);
    case Activation::gelu:
      return z * (1 + std::erf(z / std::sqrt(2.0))) / 2;
    case Activation::silu:
      return z * (1 + std::tanh(z / 2)) / 2;
    default:
      return z * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (z + 0.044715 * z * z * z))) / 2;
  }
}

Guarded random(DType dtype, const Dims& shape, std::uint64_t seed) {
  return {dtype, shape, contiguous_strides(shape), Placement::ends_at_guard, seed};
}

/// With gaps, and its axes in any order and direction.
Guarded scattered(DType dtype, const Dims& shape, Dice& dice) {
  Dims strides = shape;
  Index stride = dice.one_in(6) ? 2 : 1;
  const bool backwards = dice.one_in(4);
  for (int i = 0; i < shape.size(); ++i) {
    const int axis = backwards ? i : shape.size() - 1 - i;
    strides[axis] = dice.one_in(8) ? -stride : stride;
    stride = stride * greater(shape[axis], 1) + (dice.one_in(3) ? 3 : 0);
  }
  return {dtype, shape, strides,
          dice.among({Placement::ends_at_guard, Placement::starts_at_guard, Placement::misaligned}),
          static_cast<std::uint64_t>(dice.between(0, 999))};
}

std::vector<double> values_of(const Guarded& w) {
  if (!is_quantized(w.view().dtype)) return w.values();
  const Guarded wide(DType::f32, w.view().shape, {0});
  dequantize(w.view(), wide.view());
  return wide.values();
}

class Factor {
 public:
  Factor(DType dtype, const Dims& shape, bool is_packed, Dice& dice)
      : stored_(is_quantized(dtype) ? random(dtype, shape, dice.between(0, 999))
                                    : scattered(dtype, shape, dice)),
        values_(values_of(stored_)) {
    stored_.make_read_only();
    if (is_packed) packed_ = pack(stored_.view(), tested());
  }

  Weights weights() const { return packed_ ? Weights(*packed_) : Weights(stored_.view()); }

  /// A sum, and the bound of its error.
  std::pair<double, double> dot(std::span<const double> x, Index row, double bias, double u,
                                bool rounds) const {
    double sum = bias;
    double size = std::abs(bias);
    double weights = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double w = values_[row * x.size() + i];
      sum += x[i] * w;
      size += std::abs(x[i] * w);
      weights += std::abs(w);
    }
    const auto k = static_cast<double>(x.size());
    return {sum, (k + k / 256 + 4) * u * size + (rounds ? std::max(weights / 253, size / 128) : 0)};
  }

 private:
  Guarded stored_;
  std::vector<double> values_;
  std::optional<PackedMatrix> packed_;
};

void expect_random_layer(Index seed, bool quantized) {
  Dice dice(seed);
  const bool grouped = !dice.one_in(3);
  const bool wide = !quantized && dice.one_in(8);
  const auto real = [&] { return dice.among({DType::f32, DType::f32, DType::f16, DType::bf16}); };
  const auto weights_type = [&] {
    return quantized ? static_cast<DType>(dice.between(static_cast<int>(DType::q4_0), kDTypes - 1))
                     : real();
  };
  const DType type = wide ? DType::f64 : weights_type();
  const DType gate_type = dice.one_in(4) ? (dice.one_in(2) ? real() : weights_type()) : type;
  const Index tokens = dice.among({1, 2, 3, 7, 20, 70});
  const Index slots = dice.between(1, 3);
  const Index experts = grouped ? dice.between(1, 5) : 1;
  const Index n = dice.between(1, tokens > 7 ? 40 : 150);
  const Index block = greater(block_size(type), block_size(gate_type));
  const Index k = dice.one_in(20) ? 0 : round_up(dice.between(1, dice.one_in(3) ? 600 : 40), block);
  const Activation activation = kActivations[dice.between(0, 4)];
  const Options options = tested(
      {dice.among({Accuracy::strict, Accuracy::relaxed}), static_cast<int>(dice.between(1, 5))});
  SCOPED_TRACE(concat("seed ", seed, ": ", type, ' ', Dims{experts, tokens, slots, n, k}));

  const Dims shape = grouped ? Dims{experts, n, k} : Dims{n, k};
  const Factor w(type, shape, !wide && dice.one_in(2), dice);
  const Factor gate(gate_type, shape, !wide && dice.one_in(2), dice);
  const bool gated = dice.one_in(2);
  const bool shared = grouped && dice.one_in(2);
  const Guarded x = scattered(real(), shared ? Dims{tokens, k} : Dims{tokens, slots, k}, dice);
  const Guarded bias = scattered(real(), grouped ? Dims{experts, n} : Dims{n}, dice);
  const auto added = dice.one_in(2) ? std::optional<View>(bias.view()) : std::nullopt;
  const Guarded y = scattered(wide ? DType::f64 : dice.among({DType::f32, DType::bf16}),
                              {tokens, slots, n}, dice);
  std::vector<std::int16_t> ids(tokens * slots);
  for (std::int16_t& id : ids)
    id = static_cast<std::int16_t>(!grouped || dice.one_in(2) ? 0 : dice.between(-1, experts - 1));
  x.make_read_only();
  const std::string gaps = y.surroundings();
  const auto gating = gated ? std::optional(gate.weights()) : std::nullopt;
  if (grouped) {
    grouped_linear(x.view(), w.weights(), {ids.data(), DType::i16, {tokens, slots}}, y.view(),
                   added, activation, gating, options);
  } else {
    linear(x.view(), w.weights(), y.view(), added, activation, gating, options);
  }
  EXPECT_EQ(y.surroundings(), gaps);

  const std::vector<double> inputs = x.values();
  const std::vector<double> offsets = bias.values();
  const std::vector<double> results = y.values();
  const double u = wide ? 0x1p-52 : 0x1p-24;
  const bool rounds = options.accuracy == Accuracy::relaxed;
  for (Index at = 0; at < tokens * slots * n; ++at) {
    if (ids[at / n] < 0) {
      ASSERT_EQ(results[at], 0);
      continue;
    }
    const std::span row = std::span(inputs).subspan(at / n / (shared ? slots : 1) * k, k);
    const Index column = ids[at / n] * n + at % n;
    const auto [up, up_error] = w.dot(row, column, added ? offsets[column] : 0, u, rounds);
    const auto [z, z_error] = gated ? gate.dot(row, column, 0, u, rounds) : std::pair(up, up_error);
    const double value = exactly(activation, z);
    const double error = kSteepest * z_error + kActivationUnits * u * (std::abs(z) + z_error);
    const double expected = gated ? value * up : value;
    const double bound =
        gated ? error * (std::abs(up) + up_error) + std::abs(value) * up_error : error;
    ASSERT_NEAR(results[at], expected,
                bound + (y.view().dtype == DType::bf16 ? 0x1p-8 : u) * (std::abs(expected) + bound))
        << at;
  }
}

// On a device, each seed compiles programs of its own.
TEST(Fused, RandomLayersKeepTheirBounds) {
  for_each_seed(on_device() ? 8 : 120, [](Index seed) { expect_random_layer(seed, false); });
}

TEST(Fused, RandomQuantizedLayersKeepTheirBounds) {
  for_each_seed(on_device() ? 4 : 60, [](Index seed) { expect_random_layer(seed, true); });
}

std::vector<double> activated(Activation activation, const std::vector<double>& sums) {
  const Guarded one(DType::f32, {1}, {1});
  const Guarded w(DType::f32, {std::ssize(sums), 1}, sums);
  const Guarded y(DType::f32, {std::ssize(sums)}, {7});
  linear(one.view(), w.view(), y.view(), {}, activation, {}, tested());
  return y.values();
}

TEST(Fused, ActivationsKeepTheirBound) {
  std::vector<double> sums;
  for (std::uint32_t bits = 0x00800000; bits < 0x7F800000;
       bits += (bits >> 27 == 7 || bits >> 27 == 8 ? 9973 : 999'983) * (on_device() ? 11 : 1)) {
    for (const float sign : {1.0F, -1.0F}) sums.push_back(sign * std::bit_cast<float>(bits));
  }
  for (const Activation activation : kActivations) {
    const std::vector<double> results = activated(activation, sums);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      ASSERT_NEAR(results[i], exactly(activation, sums[i]),
                  kActivationUnits * 0x1p-24 * std::abs(sums[i]))
          << static_cast<int>(activation) << " of " << sums[i];
    }
  }
}

TEST(Fused, ActivationsOfInfinitiesAreTheirLimits) {
  for (const Activation activation : std::span(kActivations).subspan(1)) {
    const std::vector<double> y = activated(activation, {INFINITY, -INFINITY, 0, -1e30, NAN});
    EXPECT_EQ(std::vector(y.begin(), y.end() - 1), (std::vector<double>{INFINITY, 0, 0, 0}));
    EXPECT_TRUE(std::isnan(y.back()));
  }
}

TEST(Fused, SameBitsForATokenInAnyBatchOnAnyThreads) {
  for (const DType type : {DType::f32, DType::bf16, DType::q4_k}) {
    const Guarded w = random(type, {3, 70, 512}, 1);
    const Guarded gate = random(type, {3, 70, 512}, 2);
    const PackedMatrix packed = pack(w.view());
    const Guarded x = random(type == DType::bf16 ? type : DType::f32, {40, 512}, 3);
    std::vector<std::int64_t> ids = {2, 0};
    for (Index i = 2; i < 80; ++i) ids.push_back(i % 7 % 3);
    std::string first;
    for (const Index tokens : {1, 2, 9, 40}) {
      for (const int threads : {1, 3}) {
        const Guarded y(DType::f32, {tokens, 2, 70}, {0});
        grouped_linear({x.view().data, x.view().dtype, {tokens, 512}},
                       threads == 1 ? Weights(packed) : Weights(w.view()),
                       {ids.data(), DType::i64, {tokens, 2}}, y.view(), {}, Activation::silu,
                       gate.view(), {.threads = threads});
        if (first.empty()) first = y.bytes();
        EXPECT_TRUE(y.bytes().starts_with(first))
            << name_of(type) << ' ' << tokens << ' ' << threads;
      }
    }
  }
}

TEST(Fused, SameBitsAsThePlainProductBeforeTheActivation) {
  for (const Index rows : {1, 2, 5, 30, 600}) {
    const Guarded x = random(DType::f32, {rows, rows < 600 ? 700 : 40}, 1);
    const Guarded w = random(DType::f32, {130, x.view().shape[1]}, 2);
    const Guarded y(DType::f32, {rows, 130}, {0});
    linear(x.view(), w.view(), y.view());
    std::vector<double> expected = y.values();
    for (double& value : expected) value = std::max(value, 0.0);
    for (const int threads : {1, 2, 7}) {
      linear(x.view(), w.view(), y.view(), {}, Activation::relu, {}, {.threads = threads});
      EXPECT_TRUE(y.values() == expected) << rows << ' ' << threads;
    }
  }
}

TEST(Fused, QuantizedProductsThatShareXAreTheSeparateOnes) {
  for (const Index rows : {1, 3, 30}) {
    const Guarded x = random(DType::f32, {rows, 512}, 1);
    const Options options{Accuracy::relaxed, 3, "qint,split=0,kc=512"};
    std::vector<Guarded> all;
    std::vector<Projection> projections;
    std::vector<std::string> expected;
    for (const DType type : {DType::q4_k, DType::q6_k, DType::q4_0, DType::q4_k}) {
      const Index n = 50 + 9 * std::ssize(all);
      const View w = all.emplace_back(random(type, {n, 512}, all.size())).view();
      const Guarded& y = all.emplace_back(DType::f32, Dims{rows, n}, std::vector<double>{0});
      linear(x.view(), w, y.view(), {}, options);
      expected.push_back(y.bytes());
      y.fill({NAN});
      projections.push_back({w, y.view()});
    }
    project(x.view(), projections, nullptr, options);
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(all[2 * i + 1].bytes() == expected[i]);
  }
}

TEST(Fused, ABadIdIsRefusedBeforeAnythingIsWritten) {
  // More tokens than one wave takes.
  constexpr Index kTokens = 40'000;
  const Guarded x(DType::f32, {kTokens, 1}, {1, 2, 3});
  const Guarded w(DType::f32, {2, 1, 1}, {10, 100});
  const Guarded y(DType::f32, {kTokens, 1, 1}, {7});
  std::vector<std::int32_t> ids(kTokens, 1);
  const auto call = [&] {
    grouped_linear(x.view(), w.view(), {ids.data(), DType::i32, {kTokens, 1}}, y.view());
  };
  for (const std::int32_t bad : {2, -2}) {
    ids.back() = bad;
    expect_refusal(call, {"ids[39999, 0] is " + std::to_string(bad), "2 experts"});
    EXPECT_EQ(std::ranges::count(y.values(), 7), kTokens);
  }
  ids.back() = 0;
  call();
  const std::vector<double> results = y.values();
  EXPECT_EQ(std::vector(results.end() - 4, results.end()),
            (std::vector<double>{100, 200, 300, 10}));

  const std::uint64_t largest = ~std::uint64_t{0};
  expect_refusal(
      [&] {
        grouped_linear({x.view().data, DType::f32, {1, 1}}, w.view(),
                       {&largest, DType::u64, {1, 1}}, {y.view().data, DType::f32, {1, 1, 1}});
      },
      {"18446744073709551615"});
}

TEST(Fused, OnADeviceItsOwnBadIdsGiveNans) {
  if (!on_device()) GTEST_SKIP();
  const Guarded w(DType::f32, {2, 1, 1}, {10, 100});
  // A few tokens, and enough to be sorted.
  for (const Index tokens : {4, 12}) {
    const Guarded x(DType::f32, {tokens, 1}, {1, 2, 3, 4});
    const Guarded y(DType::f32, {tokens, 1, 1}, {7});
    const std::vector<std::int64_t> ids = {1, -1, 2, 0, 1, 1, -2, 0, 0, 0, 0, 1};
    const View host(ids.data(), DType::i64, {tokens, 1});
    expect_refusal(
        [&] { grouped_linear(x.view(), w.view(), host, y.view(), {}, {}, {}, tested()); },
        {"ids[2, 0] is 2"});
    const gpu::Copy there = gpu::upload(*gpu::open_stream(tested_device()), host);
    grouped_linear(x.view(), w.view(), there.view, y.view());
    std::vector<double> results = y.values();
    std::ranges::replace_if(
        results, [](double value) { return std::isnan(value); }, -1);
    const std::vector<double> expected = {100, 0, -1, 40, 100, 200, -1, 40, 10, 20, 30, 400};
    EXPECT_EQ(results, std::vector(expected.begin(), expected.begin() + tokens));
  }
}

TEST(Fused, OperandsThatDoNotFitAreRefused) {
  const Guarded x(DType::f32, {2, 4}, {1});
  const Guarded w(DType::f32, {3, 4, 4}, {1});
  const Guarded other(DType::f32, {3, 5, 4}, {1});
  const Guarded y(DType::f32, {2, 1, 4}, {1});
  const std::array<std::int8_t, 2> numbers{};
  const View ids(numbers.data(), DType::i8, {2, 1});
  expect_refusal([&] { grouped_linear(x.view(), w.view(), x.view(), y.view()); },
                 {"ids", "integers"});
  expect_refusal([&] { grouped_linear(x.view(), w.view(), ids.transposed(), y.view()); },
                 {"do not fit"});
  expect_refusal([&] { grouped_linear(x.view(), w.view(), ids, y.view(), x.view()); },
                 {"bias of shape (3, 4)"});
  expect_refusal(
      [&] {
        grouped_linear(x.view(), w.view(), ids, y.view(), {}, Activation::silu, other.view());
      },
      {"gate", "(3, 5, 4)"});
  expect_refusal(
      [&] {
        grouped_linear(x.view(), w.view(), ids, {x.view().data, DType::f32, {2, 1, 4}});
      },
      {"overlaps x"});
}

TEST(Fused, AStackUnpacksToItsBytes) {
  for (const DType type : {DType::f32, DType::bf16, DType::q5_1}) {
    for (const Index experts : {0, 1, 9}) {
      const Guarded w = random(type, {experts, 21, 64}, 1);
      const Guarded back = random(type, {experts, 21, 64}, 2);
      unpack(pack(w.view(), tested({.threads = 2})), back.view(), {.threads = 3});
      EXPECT_EQ(
          std::memcmp(w.view().data, back.view().data, bytes_of(type, count_of(w.view().shape))),
          0);
    }
  }
}

}  // namespace
}  // namespace cliffless::test
