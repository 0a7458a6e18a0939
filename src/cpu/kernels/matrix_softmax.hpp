// Attention's softmax between two products on a matrix unit: MatrixSoftmax.
#pragma once

#include "cpu/amx/routines.hpp"
#include "cpu/kernels/attention_softmax.hpp"

namespace cliffless::cpu {

template <class E>
class SquareSoftmax : AttentionSoftmax<E> {
  using Base = AttentionSoftmax<E>;
  using Base::load;
  using Base::splat;
  using typename Base::Reg;
  using typename Base::V;

  /// One number for each row of a band, from a vector for each.
  template <class Combine>
  CLIFFLESS_INLINE static void reduce(const Reg* vectors, Index rows, float* to, Combine combine) {
    for (Index first = 0; first < rows; first += kMatrixTile) {
      typename V::Reg square[kMatrixTile];
      CLIFFLESS_UNROLL
      for (int i = 0; i < kMatrixTile; ++i) square[i] = vectors[first + i];
      V::transpose(square);
      CLIFFLESS_UNROLL
      for (int i = kMatrixTile - 1; i > 0; --i) square[i / 2] = combine(square[i / 2], square[i]);
      V::store(to + first, square[0]);
    }
  }

 public:
  static void adjust(float* square, Index rows, float scale, float cap, const RowMasks& given) {
    const RowMasks masks = given;
    const Reg keys = __builtin_convertvector(E::kEachLane, Reg);
    for (Index i = 0; i < rows; ++i, square += kMatrixSquare) {
      CLIFFLESS_UNROLL
      for (Index j = 0; j < kMatrixSquare; j += kMatrixTile) {
        const Reg score = load(square + j) * scale;
        V::store(square + j, Base::masked(cap != 0 ? Base::capped(score, cap) : score,
                                          keys + static_cast<float>(j), splat(masks.first[i]),
                                          splat(masks.end[i]), masks, i * kScoreRowStride + j,
                                          splat(masks.slopes[i])));
      }
    }
  }

  static void exponentiate(const ScoreSquares& given, const Running& running, float* weights,
                           Index stride) {
    const ScoreSquares scores = given;
    // Two rows go along together.
    const Index rows = round_up(scores.rows, 2);
    Reg each[kMatrixSquare];
    for (Reg& peak : each) peak = splat(-__FLT_MAX__);
    for (Index square = 0; square < scores.count; ++square) {
      const float* row = scores.data + square * kSquareSums;
      const Reg factor = splat(scores.factors[square]);
      for (Index i = 0; i < scores.rows; ++i, row += kMatrixSquare)
        each[i] = E::max(E::max(load(row), load(row + kMatrixTile)) * factor, each[i]);
    }
    const float* const peaks = running.peaks;
    reduce(each, rows, running.peaks, [](Reg a, Reg b) CLIFFLESS_LAMBDA { return E::max(a, b); });

    for (Reg& sum : each) sum = Reg{};
    for (Index square = 0; square < scores.count; ++square, weights += kMatrixTile) {
      const float* from = scores.data + square * kSquareSums;
      const Reg factor = splat(scores.factors[square]);
      for (Index i = 0; i < rows; i += 2) {
        const Index pair[2] = {i, lesser(i + 1, scores.rows - 1)};
        Reg x[4];
        CLIFFLESS_UNROLL
        for (int j = 0; j < 4; ++j) {
          x[j] = load(from + pair[j / 2] * kMatrixSquare + j % 2 * kMatrixTile) * factor -
                 peaks[pair[j / 2]];
        }
        flushed_exponential<E, false>(x);
        CLIFFLESS_UNROLL
        for (int j = 0; j < 2; ++j) {
          each[i + j] += x[2 * j] + x[2 * j + 1];
          const auto words = E::round_normals(x[2 * j], x[2 * j + 1]);
          write_as(weights + (i + j) * stride, words << 16 | words >> 16);
        }
      }
    }
    reduce(each, rows, running.sums, [](Reg a, Reg b) CLIFFLESS_LAMBDA { return a + b; });
  }
};

}  // namespace cliffless::cpu
