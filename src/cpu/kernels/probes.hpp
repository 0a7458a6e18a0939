// The loops that measure the machine's limits.
#pragma once

#include "cpu/kernels/tile.hpp"

namespace cliffless::cpu {

template <class V, int kRows, int kCols>
CLIFFLESS_INLINE float any_lane_of(Tile<V, kRows, kCols>& tile) {
  typename V::Reg total = V::splat(0);
  tile.each([&](auto& sum, int, int) CLIFFLESS_LAMBDA { total = V::add(total, sum); });
  float lanes[V::kLanes];
  V::store(lanes, total);
  return lanes[0];
}

/// Compilers make vectors of the scalar kernels' tiles, so their limit is that of 16 bytes.
struct BaselineVector {
  using Reg = Lanes<4>::F32;
  static constexpr int kLanes = 4;

  CLIFFLESS_INLINE static Reg splat(float x) { return Reg{} + x; }
  CLIFFLESS_INLINE static Reg add(Reg a, Reg b) { return a + b; }
  CLIFFLESS_INLINE static Reg fma(Reg a, Reg b, Reg c) { return a * b + c; }
  CLIFFLESS_INLINE static void store(float* p, Reg v) { write_as(p, v); }
};
template <class L>
using ProbedVector = std::conditional_t<L::F32::kLanes == 1, BaselineVector, typename L::F32>;

/// Instruction::probe for the layer's FMAs, or its bf16 dot products.
template <class L>
float probe_products(Index count, float seed) {
  using V = ProbedVector<L>;
  constexpr int kChains = L::kRegisters * 3 / 4;
  const auto x = V::splat(seed);
  Tile<V, 1, kChains> chains;
  chains.each([&](auto& sum, int, int j)
                  CLIFFLESS_LAMBDA { sum = V::splat(seed + static_cast<float>(j)); });
  for (; count > 0; count -= kChains) {
    chains.each([&](auto& sum, int, [[maybe_unused]] int j) CLIFFLESS_LAMBDA {
      if constexpr (kKr<V> != 1) {
        sum = V::accumulate(x, x, sum, j);
      } else {
        sum = V::fma(sum, x, x);
      }
    });
  }
  return any_lane_of(chains);
}

/// The same for its four-byte dot products. Where those take a multiplication and an addition, as
/// without VNNI, it does both, but never widens the sums.
template <class L>
float probe_byte_products(Index count, float /*seed*/) {
  using U32 = typename L::U32;
  constexpr int kWeights = L::kRegisters * 3 / 8;
  const U32 zeros[kWeights + 2] = {};
  const U32* unknown = afresh(zeros);
  const U32 activations[2] = {unknown[kWeights], unknown[kWeights + 1]};
  typename L::template Dot<4> dots[kWeights][2];
  constexpr int kSteps = 4;
  for (; count > 0; count -= Index{2} * kWeights * kSteps) {
    CLIFFLESS_UNROLL
    for (int i = 0; i < kWeights * kSteps; ++i) {
      unknown = afresh(unknown);
      const U32 weights = unknown[i % kWeights];
      dots[i % kWeights][0].add(1, weights, activations[0]);
      dots[i % kWeights][1].add(1, weights, activations[1]);
    }
  }
  typename L::I32 total{};
  CLIFFLESS_UNROLL
  for (int i = 0; i < 2 * kWeights; ++i) {
    dots[i / 2][i % 2].add(7, activations[0], activations[1]);
    total += dots[i / 2][i % 2].total();
  }
  return static_cast<float>(total[0]);
}

/// Reads a multiple of 256 bytes as four streams: one would leave the prefetchers short of what
/// the core can pull.
template <class L>
float probe_read(const float* data, Index bytes) {
  using V = typename L::F32;
  constexpr int kStreams = 4;
  constexpr int kVectors = 16 / V::kLanes < 3 ? 16 / V::kLanes : 2;
  const Index length = bytes / kStreams / Index{sizeof(float)};
  Tile<V, kStreams, kVectors> sums;
  sums.clear();
  for (Index at = 0; at < length; at += Index{kVectors} * V::kLanes) {
    sums.each([&](auto& sum, int i, int j) CLIFFLESS_LAMBDA {
      sum = V::add(sum, V::load(data + i * length + at + j * V::kLanes));
    });
  }
  return any_lane_of(sums);
}

}  // namespace cliffless::cpu
