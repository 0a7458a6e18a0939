// Attention's two products, on the register tiles of the other products. `E` is a layer of
// elements, and kType is that of the keys or values.
#pragma once

#include "cpu/kernels/attention_vectors.hpp"

namespace cliffless::cpu {

template <class E>
struct AttentionTiles {
  using V = typename E::Dense::F32;
  static constexpr int kLanes = V::kLanes;
  static constexpr int kAccumulators = E::Dense::kRegisters * 3 / 4;
  /// Scores in `prefill`: keys, by vectors of rows.
  static constexpr int kPanelVectors = 3;
  static constexpr int kPanel = kPanelVectors * kLanes;
  static constexpr int kPanelKeys = kAccumulators / kPanelVectors;
  /// Scores in `decode`: rows, by four keys.
  static constexpr int kDotRows = kAccumulators / 4;
  /// Sums of values: rows, by vectors.
  static constexpr int kMr = 6;
  static constexpr int kVectors = kAccumulators / kMr;
  static_assert(kPanel <= kMostPanelRows && kPanelKeys <= kKeyOverhang);
};

template <class E, DType kType>
class AttentionProducts {
  using Tiles = AttentionTiles<E>;
  using V = typename Tiles::V;
  using Reg = typename E::F32;
  using Vector = VectorAt<E, kType>;
  static constexpr Index kLanes = V::kLanes;
  static constexpr int kTurn = UpcomingLines::kTurnSteps;

  template <int kLevel>
  CLIFFLESS_INLINE static void fetch(FourLines lines) {
    CLIFFLESS_UNROLL
    for (int i = 0; i < 4; ++i) prefetch_bytes<1, kLevel>(lines.first + i * lines.apart);
  }

  CLIFFLESS_INLINE static void take_turn(UpcomingLines& ahead) {
    const FourLines* stop = ahead.next + lesser(ahead.end - ahead.next, ahead.per_turn);
    if (ahead.into_l1) {
      for (; ahead.next != stop; ++ahead.next) fetch<1>(*ahead.next);
    } else {
      for (; ahead.next != stop; ++ahead.next) fetch<2>(*ahead.next);
    }
  }

  /// Calls step(i) for `count` steps, counting i from the last call of advance(steps).
  template <class Step, class Advance>
  CLIFFLESS_INLINE static void take_steps(Index count, UpcomingLines& ahead, Step step,
                                          Advance advance) {
    for (; count >= kTurn; count -= kTurn) {
      if (ahead.next != ahead.end) take_turn(ahead);
      CLIFFLESS_UNROLL
      for (int i = 0; i < kTurn; ++i) step(i);
      advance(kTurn);
    }
    for (; count > 0; --count) {
      step(0);
      advance(1);
    }
  }

  /// Calls piece(first, length) for even pieces of at most kMost, with the length as a constant.
  template <int kMost, class Piece>
  CLIFFLESS_INLINE static void in_even_pieces(Index count, Piece piece) {
    for (Index first = 0; first < count;) {
      const Index left = count - first;
      const Index length = left >= Index{2} * kMost ? kMost : left > kMost ? (left + 1) / 2 : left;
      with_constant<kMost>(length, [&](auto n) CLIFFLESS_LAMBDA { piece(first, n); });
      first += length;
    }
  }

  /// A tile's keys. Those past the last repeat it.
  template <int kKeys>
  CLIFFLESS_INLINE static void find_keys(ByteRows keys, Index first, Index count,
                                         const std::byte* (&rows)[kKeys]) {
    rows[0] = keys[first];
    CLIFFLESS_UNROLL
    for (int i = 1; i < kKeys; ++i)
      rows[i] = opaque(rows[i - 1] + (first + i < count ? keys.stride : 0));
  }

  template <int kCols>
  [[gnu::noinline]] static void score_panel(const float* queries, Index depth, float scale,
                                            ByteRows keys, const Scores& scores,
                                            UpcomingLines& upcoming) {
    constexpr int kKeys = Tiles::kPanelKeys;
    const Index count = scores.end - scores.first;
    float* const peaks = scores.peaks;
    for (int j = 0; j < kCols; ++j) V::store(peaks + j * kLanes, V::splat(-__builtin_inff()));
    for (Index key = 0; key < count; key += kKeys) {
      const std::byte* rows[kKeys];
      find_keys(keys, key, count, rows);
      Tile<V, kKeys, kCols> tile;
      tile.clear();
      const float* panel = queries;
      Index d = 0;
      UpcomingLines ahead = upcoming;
      take_steps(
          depth, ahead,
          [&](int k) CLIFFLESS_LAMBDA {
            tile.add_outer_product(
                [&](int i) CLIFFLESS_LAMBDA {
                  return V::splat(read_as<float>(reinterpret_cast<const float*>(rows[i]) + d + k));
                },
                [&](int j)
                    CLIFFLESS_LAMBDA { return V::load(panel + k * Tiles::kPanel + j * kLanes); });
          },
          [&](int steps) CLIFFLESS_LAMBDA {
            panel = opaque(panel + steps * Tiles::kPanel);
            d = opaque(d + steps);
          });
      upcoming.next = ahead.next;
      float* out = scores.data + (scores.first + key) * Tiles::kPanel;
      CLIFFLESS_UNROLL
      for (int j = 0; j < kCols; ++j) {
        Reg peak = V::load(peaks + j * kLanes);
        CLIFFLESS_UNROLL
        for (int i = 0; i < kKeys; ++i) {
          const Reg score = Reg(tile.accumulators[i][j]) * scale;
          V::store(out + i * Tiles::kPanel + j * kLanes, score);
          peak = E::max(peak, score);
        }
        V::store(peaks + j * kLanes, peak);
      }
    }
  }

  template <int kRows>
  [[gnu::noinline]] static void score_rows(const float* queries, Index stride, Index depth,
                                           float scale, ByteRows keys, Index count, float* scores,
                                           UpcomingLines& upcoming) {
    using Four = Lanes<4>::F32;
    UpcomingLines ahead = upcoming;
    for (Index key = 0; key < count; key += 4) {
      take_turn(ahead);
      const std::byte* rows[4];
      find_keys(keys, key, count, rows);
      Tile<V, kRows, 4> tile;
      tile.clear();
      for (Index step = 0; step < depth / kLanes / Vector::kInStep; ++step) {
        CLIFFLESS_UNROLL
        for (int part = 0; part < Vector::kInStep; ++part) {
          const Index d = (step * Vector::kInStep + part) * kLanes;
          tile.add_outer_product(
              [&](int i) CLIFFLESS_LAMBDA { return V::load(queries + i * stride + d); },
              [&](int j) CLIFFLESS_LAMBDA { return Vector(step, part).load(rows[j]); });
        }
      }
      CLIFFLESS_UNROLL
      for (int i = 0; i < kRows; ++i) {
        float sums[4];
        V::sum4(tile.accumulators[i], sums);
        write_as(scores + i * kScoreRowStride + key, read_as<Four>(sums) * scale);
      }
    }
    upcoming.next = ahead.next;
  }

  template <Index kRowStep, Index kKeyStep, int kRows, int kCols>
  [[gnu::noinline]] static void weigh_tile(const float* weights, ByteRows values, Index vector,
                                           Index count, const float* factors, float* sums,
                                           Index stride, UpcomingLines& upcoming) {
    Tile<V, kRows, kCols> tile;
    tile.clear();
    UpcomingLines ahead = upcoming;
    values.data += vector / Vector::kInStep * Vector::kStepBytes;
    vector %= Vector::kInStep;
    take_steps(
        count, ahead,
        [&](int k) CLIFFLESS_LAMBDA {
          tile.add_outer_product(
              [&](int i)
                  CLIFFLESS_LAMBDA { return V::splat(weights[i * kRowStep + k * kKeyStep]); },
              [&](int j) CLIFFLESS_LAMBDA { return Vector(vector + j).load(values.data); });
          values.data = opaque(values[1]);
        },
        [&](int steps) CLIFFLESS_LAMBDA { weights = opaque(weights + steps * kKeyStep); });
    upcoming.next = ahead.next;
    CLIFFLESS_UNROLL
    for (int i = 0; i < kRows; ++i, sums = opaque(sums + stride)) {
      const auto factor = V::splat(factors[i]);
      CLIFFLESS_UNROLL
      for (int j = 0; j < kCols; ++j)
        V::store(sums + j * kLanes,
                 V::fma(factor, V::load(sums + j * kLanes), tile.accumulators[i][j]));
    }
  }

 public:
  static void score_prefill(const float* queries, Index /*stride*/, Index depth, float scale,
                            ByteRows keys, const Scores& scores, UpcomingLines& ahead) {
    with_constant<Tiles::kPanelVectors>(
        ceil_div(scores.rows, kLanes), [&](auto n) CLIFFLESS_LAMBDA {
          score_panel<n>(queries, depth, scale, keys, scores, ahead);
        });
  }

  static void score_decode(const float* queries, Index stride, Index depth, float scale,
                           ByteRows keys, const Scores& scores, UpcomingLines& ahead) {
    in_even_pieces<Tiles::kDotRows>(scores.rows, [&](Index row, auto n) CLIFFLESS_LAMBDA {
      score_rows<n>(queries + row * stride, stride, depth, scale, keys, scores.end - scores.first,
                    scores.data + row * kScoreRowStride + scores.first, ahead);
    });
  }

  /// Weights are kRowStep apart from row to row, and kKeyStep from key to key.
  template <Index kRowStep, Index kKeyStep>
  static void weigh(const Scores& weights, ByteRows values, Index cols, const float* factors,
                    const Running& running, UpcomingLines& ahead) {
    in_even_pieces<Tiles::kVectors>(cols / kLanes, [&](Index vector, auto width) CLIFFLESS_LAMBDA {
      in_even_pieces<Tiles::kMr>(weights.rows, [&](Index row, auto height) CLIFFLESS_LAMBDA {
        weigh_tile<kRowStep, kKeyStep, decltype(height)::value, decltype(width)::value>(
            weights.data + row * kRowStep + weights.first * kKeyStep, values, vector,
            weights.end - weights.first, factors + row, running.from(row).values + vector * kLanes,
            running.stride, ahead);
      });
    });
  }

  static bool is_finite(ByteRows values, Index rows, Index cols) {
    typename E::U32 bits{};
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < cols / kLanes; ++j)
        bits |= typename E::U32(Reg(Vector(j).load(values[i])) * 0.0F);
    }
    std::uint32_t all = 0;
    for (int i = 0; i < kLanes; ++i) all |= bits[i];
    return all << 1 == 0;
  }

  static void dequantize(ByteRows from, Index rows, Index cols, float* to, Index stride) {
    for (Index i = 0; i < rows; ++i, to += stride) {
      for (Index step = 0; step < cols / block_size(kType); ++step) {
        typename V::Reg block[Vector::kInStep];
        CLIFFLESS_UNROLL
        for (int part = 0; part < Vector::kInStep; ++part)
          block[part] = Vector(step, part).load(from[i]);
        CLIFFLESS_UNROLL
        for (int part = 0; part < Vector::kInStep; ++part)
          V::store(to + (step * Vector::kInStep + part) * kLanes, block[part]);
      }
    }
  }
};

}  // namespace cliffless::cpu
