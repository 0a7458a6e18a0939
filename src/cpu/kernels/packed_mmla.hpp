// The packed GEMM micro-kernel on Arm's `bfmmla`. Both operands are in the layout `quads`, so a
// vector is four terms of two rows or two columns.
#pragma once

#include "cpu/kernels/epilogue.hpp"
#include "cpu/simd/neon_matrix.hpp"

namespace cliffless::cpu {

template <class L>
class PackedMmla {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  static constexpr int kMr = L::kPackedMr;
  static constexpr Index kNr = Index{L::kPackedVectors} * V::kLanes;

  /// The first (0) or last (1) two columns of two rows of words.
  CLIFFLESS_INLINE static Reg zipped(Reg first, Reg second, int half) {
    return half == 0 ? vzip1q_f32(first, second) : vzip2q_f32(first, second);
  }

  /// load_b(packed, j, is_half, columns) gives the two pairs of columns in vector `j`, for the step
  /// at `packed`. A half step is an odd last row of words.
  template <int kVectors, class LoadB>
  CLIFFLESS_INLINE static void tile(const Block<float>& block, Index i, Lookahead& ahead,
                                    LoadB load_b) {
    float* c = block.c.data + i * block.c.row_stride;
    prefetch_tile<kMr, kVectors * V::kLanes>(c, block.c.row_stride);
    const float* a = block.a + i / kMr * block.a_stride;
    const auto* b = static_cast<const float*>(block.b.data);
    Tile<V, kMr / 2, 2 * kVectors> squares;
    squares.clear();
    const auto take_step = [&](bool is_half) CLIFFLESS_LAMBDA {
      Reg rows[kMr / 2];
      CLIFFLESS_UNROLL
      for (Index r = 0; r < kMr / 2; ++r)
        rows[r] = is_half ? zipped(V::load(a + r / 2 * V::kLanes), Reg{}, r % 2)
                          : V::load(a + r * V::kLanes);
      CLIFFLESS_UNROLL
      for (Index j = 0; j < kVectors; ++j) {
        Reg columns[2];
        load_b(b, j, is_half, columns);
        CLIFFLESS_UNROLL
        for (int at = 0; at < kMr; ++at) {
          Reg& sum = squares.accumulators[at / 2][2 * j + at % 2];
          sum = L::multiply_squares(rows[at / 2], columns[at % 2], sum);
        }
      }
      a = opaque(a + Index{2} * kMr);
      b = opaque(b + 2 * kNr);
    };
    Fetches fetches(ahead);
    Index words = ceil_div(block.k, 2);
    static_assert(Lookahead::kTurnTerms == 8);
    for (; words >= 4; words -= 4) {
      fetches.take_turn();
      take_step(false);
      take_step(false);
    }
    if (words >= 2) take_step(false);
    if (words % 2 != 0) take_step(true);
    ahead.next = fetches.next;
    Tile<V, kMr, kVectors> sums;
    sums.each([&](Reg& sum, int r, Index j) CLIFFLESS_LAMBDA {
      const Reg* two = squares.accumulators[r / 2] + 2 * j;
      sum = neon::halves(two[0], two[1], r % 2);
    });
    apply_epilogue<L>(sums, c, block.c.row_stride, block.c.alpha, block.c.beta,
                      block.n - Index{kVectors - 1} * V::kLanes, block.m - i);
  }

  template <int kVectors>
  [[gnu::noinline]] static void tiles(const Block<float>& block, Index first_row,
                                      Lookahead& ahead) {
    for (Index i = first_row; i < block.m; i += kMr) {
      tile<kVectors>(block, i, ahead,
                     [](const float* b, Index j, bool is_half, Reg(&columns)[2]) CLIFFLESS_LAMBDA {
                       CLIFFLESS_UNROLL
                       for (int half = 0; half < 2; ++half) {
                         columns[half] = is_half ? zipped(V::load(b + j * V::kLanes), Reg{}, half)
                                                 : V::load(b + (2 * j + half) * V::kLanes);
                       }
                     });
    }
  }

 public:
  static void run(const Block<float>& block, Lookahead& ahead) {
    with_constant<L::kPackedVectors>(ceil_div(block.n, V::kLanes),
                                     [&](auto n) CLIFFLESS_LAMBDA { tiles<n>(block, 0, ahead); });
  }

  /// The first tile makes B's quads from the pairs of packed weights.
  static void run_packing(const Block<float>& block, const Unpacked& given, Lookahead& ahead) {
    const Unpacked source = given;
    Index row = 0;
    tile<L::kPackedVectors>(
        block, 0, ahead,
        [&](const float* b, Index j, bool is_half, Reg(&columns)[2]) CLIFFLESS_LAMBDA {
          const Paired* from = static_cast<const Paired*>(source.vectors[j]) + row;
          auto* to = const_cast<float*>(b);
          const auto first = read_as<Reg>(from);
          const Reg second = is_half ? Reg{} : read_as<Reg>(from + source.row_stride);
          if (is_half) V::store(to + j * V::kLanes, first);
          CLIFFLESS_UNROLL
          for (int half = 0; half < 2; ++half) {
            columns[half] = zipped(first, second, half);
            if (!is_half) V::store(to + (2 * j + half) * V::kLanes, columns[half]);
          }
          if (j + 1 == L::kPackedVectors) row = opaque(row + 2 * source.row_stride);
        });
    tiles<L::kPackedVectors>(block, kMr, ahead);
  }

  static void to_quads(float* panel, Index panels, Index steps, Index width) {
    with_constant<L::kPackedVectors>(width / V::kLanes, [&](auto vectors) CLIFFLESS_LAMBDA {
      constexpr Index kVectors = vectors;
      for (; panels > 0; --panels, panel += steps * width) {
        for (float* at = panel; at < panel + steps / 2 * 2 * width; at += 2 * width) {
          Reg rows[2 * kVectors];
          CLIFFLESS_UNROLL
          for (Index j = 0; j < 2 * kVectors; ++j) rows[j] = V::load(at + j * V::kLanes);
          CLIFFLESS_UNROLL
          for (Index j = 0; j < 2 * kVectors; ++j)
            V::store(at + j * V::kLanes, zipped(rows[j / 2], rows[kVectors + j / 2], j % 2));
        }
      }
    });
  }
};

}  // namespace cliffless::cpu
