// What attention does to its scores between the two products: a softmax that is brought up to date
// a block at a time.
#pragma once

#include "cpu/kernels/attention_products.hpp"
#include "cpu/kernels/exponential.hpp"

namespace cliffless::cpu {

template <class E>
class AttentionSoftmax {
 protected:
  using Tiles = AttentionTiles<E>;
  using V = typename Tiles::V;
  using Reg = typename E::F32;
  static constexpr Index kLanes = V::kLanes;
  static constexpr Index kPanel = Tiles::kPanel;
  static constexpr float kInfinity = __builtin_inff();

  CLIFFLESS_INLINE static Reg load(const float* p) { return V::load(p); }
  CLIFFLESS_INLINE static Reg splat(float x) { return V::splat(x); }

  template <bool kPrecise>
  CLIFFLESS_INLINE static Reg exponential(Reg x) {
    Reg one[] = {x};
    flushed_exponential<E, kPrecise>(one);
    return one[0];
  }

  CLIFFLESS_INLINE static Reg capped(Reg x, float cap) {
    using Bits = typename E::U32;
    const Bits sign = Bits(x) & 0x80000000U;
    const Reg e = exponential<true>(Reg(Bits(x + x) | 0x80000000U));
    return Reg(Bits((1.0F - e) / (1.0F + e) * cap) ^ sign);
  }

  /// A hidden score is replaced, and not added to, since it may be a NaN.
  CLIFFLESS_INLINE static Reg masked(Reg score, Reg key, Reg first, Reg end, const RowMasks& masks,
                                     Index at, Reg slope) {
    if (masks.bias != nullptr) {
      const Reg bias = load(masks.bias + at);
      score = bias <= masks.hidden ? splat(-kInfinity) : E::fma(bias, slope, score);
    }
    return ((key >= first) & (key < end)) ? score : splat(-kInfinity);
  }

  /// Raises a vector of peaks to the block's, and returns the factors for what was summed before.
  CLIFFLESS_INLINE static Reg raise(float* peaks, Reg block_peaks) {
    const Reg old = load(peaks);
    const Reg peak = E::max(block_peaks, old);
    V::store(peaks, peak);
    return exponential<true>(old - peak);
  }

  CLIFFLESS_INLINE static Index first_vector(const Scores& scores) {
    return scores.first / kLanes * kLanes;
  }

  template <int kCount>
  CLIFFLESS_INLINE static float greatest(typename Lanes<kCount>::F32 x) {
    if constexpr (kCount == 4) {
      const auto max = [](float a, float b) CLIFFLESS_LAMBDA { return a > b ? a : b; };
      return max(max(x[0], x[2]), max(x[1], x[3]));
    } else {
      using Half = typename Lanes<kCount / 2>::F32;
      const auto low = read_as<Half>(&x);
      const auto high = read_as<Half>(reinterpret_cast<const std::byte*>(&x) + sizeof(Half));
      return greatest<kCount / 2>(low > high ? low : high);
    }
  }

 public:
  static void cap_prefill(const Scores& scores, float cap) {
    for (float* key = scores.data + scores.first * kPanel; key < scores.data + scores.end * kPanel;
         key += kPanel) {
      for (Index i = 0; i < scores.rows; i += kLanes) V::store(key + i, capped(load(key + i), cap));
    }
  }

  static void cap_decode(const Scores& scores, float cap) {
    for (float* row = scores.data; row < scores.data + scores.rows * kScoreRowStride;
         row += kScoreRowStride) {
      for (Index j = first_vector(scores); j < scores.end; j += kLanes)
        V::store(row + j, capped(load(row + j), cap));
    }
  }

  static void mask_prefill(const Scores& given, const RowMasks& given_masks) {
    const Scores scores = given;
    const RowMasks masks = given_masks;
    for (Index i = 0; i < scores.rows; i += kLanes) {
      const Reg first = load(masks.first + i);
      const Reg end = load(masks.end + i);
      const Reg slope = load(masks.slopes + i);
      Reg peak = splat(-kInfinity);
      Reg key = splat(static_cast<float>(scores.first));
      for (Index at = scores.first * kPanel + i; at < scores.end * kPanel;
           at += kPanel, key += 1.0F) {
        const Reg score = masked(load(scores.data + at), key, first, end, masks, at, slope);
        V::store(scores.data + at, score);
        peak = E::max(peak, score);
      }
      V::store(scores.peaks + i, peak);
    }
  }

  static void mask_decode(const Scores& scores, const RowMasks& masks) {
    static constexpr float kEach[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (Index i = 0; i < scores.rows; ++i) {
      for (Index j = first_vector(scores); j < scores.end; j += kLanes) {
        const Index at = i * kScoreRowStride + j;
        V::store(
            scores.data + at,
            masked(load(scores.data + at), load(kEach) + static_cast<float>(j),
                   splat(masks.first[i]), splat(masks.end[i]), masks, at, splat(masks.slopes[i])));
      }
    }
  }

  template <bool kPrecise>
  static void exponentiate_prefill(const Scores& scores, const Running& running, float* factors) {
    with_constant<Tiles::kPanelVectors>(
        ceil_div(scores.rows, kLanes), [&](auto n) CLIFFLESS_LAMBDA {
          constexpr int kCount = decltype(n)::value;
          Reg peaks[kCount];
          Reg sums[kCount] = {};
          CLIFFLESS_UNROLL
          for (int i = 0; i < kCount; ++i) {
            V::store(factors + i * kLanes,
                     raise(running.peaks + i * kLanes, load(scores.peaks + i * kLanes)));
            peaks[i] = load(running.peaks + i * kLanes);
          }
          const float* const end = scores.data + scores.end * kPanel;
          for (float* key = scores.data + scores.first * kPanel; key < end; key += kPanel) {
            Reg x[kCount];
            CLIFFLESS_UNROLL
            for (int i = 0; i < kCount; ++i) x[i] = load(key + i * kLanes) - peaks[i];
            flushed_exponential<E, kPrecise>(x);
            CLIFFLESS_UNROLL
            for (int i = 0; i < kCount; ++i) {
              V::store(key + i * kLanes, x[i]);
              sums[i] += x[i];
            }
          }
          CLIFFLESS_UNROLL
          for (int i = 0; i < kCount; ++i) {
            float* total = running.sums + i * kLanes;
            V::store(total, E::fma(load(factors + i * kLanes), load(total), sums[i]));
          }
        });
  }

  /// Four rows go along together.
  template <bool kPrecise>
  static void exponentiate_decode(const Scores& given, const Running& running, float* factors) {
    const Scores scores = given;
    for (Index first = 0; first < scores.rows; first += 4) {
      with_constant<4>(scores.rows - first, [&](auto n) CLIFFLESS_LAMBDA {
        constexpr int kCount = decltype(n)::value;
        float* const rows = scores.data + first * kScoreRowStride;
        Reg peaks[kCount];
        Reg rises{};
        CLIFFLESS_UNROLL
        for (int i = 0; i < kCount; ++i) peaks[i] = splat(running.peaks[first + i]);
        for (Index j = first_vector(scores); j < scores.end; j += kLanes) {
          CLIFFLESS_UNROLL
          for (int i = 0; i < kCount; ++i)
            peaks[i] = E::max(load(rows + i * kScoreRowStride + j), peaks[i]);
        }
        CLIFFLESS_UNROLL
        for (int i = 0; i < kCount; ++i) {
          const float peak = greatest<kLanes>(peaks[i]);
          rises[i] = running.peaks[first + i] - peak;
          running.peaks[first + i] = peak;
          peaks[i] = splat(peak);
        }
        typename V::Reg lanes[4] = {};
        for (Index j = first_vector(scores); j < scores.end; j += kLanes) {
          Reg x[kCount];
          CLIFFLESS_UNROLL
          for (int i = 0; i < kCount; ++i) x[i] = load(rows + i * kScoreRowStride + j) - peaks[i];
          flushed_exponential<E, kPrecise>(x);
          CLIFFLESS_UNROLL
          for (int i = 0; i < kCount; ++i) {
            V::store(rows + i * kScoreRowStride + j, x[i]);
            lanes[i] = Reg(lanes[i]) + x[i];
          }
        }
        float sums[4];
        V::sum4(lanes, sums);
        const Reg each = exponential<true>(rises);
        CLIFFLESS_UNROLL
        for (int i = 0; i < kCount; ++i) {
          factors[first + i] = each[i];
          running.sums[first + i] = each[i] * running.sums[first + i] + sums[i];
        }
      });
    }
  }

  static void merge(const Running& total, const Running& part, Index rows, Index cols) {
    for (Index first = 0; first < rows; first += kLanes) {
      const Reg peaks = load(part.peaks + first);
      float old[kLanes];
      float added[kLanes];
      V::store(old, raise(total.peaks + first, peaks));
      V::store(added, exponential<true>(peaks - load(total.peaks + first)));
      V::store(total.sums + first,
               E::fma(load(old), load(total.sums + first), load(added) * load(part.sums + first)));
      for (Index i = 0; i < lesser(rows - first, kLanes); ++i) {
        float* to = total.from(first + i).values;
        const float* from = part.values != nullptr ? part.from(first + i).values : nullptr;
        for (Index j = 0; j < cols; j += kLanes)
          V::store(to + j, E::fma(splat(old[i]), load(to + j),
                                  from != nullptr ? load(from + j) * added[i] : Reg{}));
      }
    }
  }

  static void normalize(const Running& total, Index rows, Index cols) {
    for (Index first = 0; first < rows; first += kLanes) {
      const Reg sums = load(total.sums + first);
      float factors[kLanes];
      V::store(factors, 1.0F / (sums == 0.0F ? splat(1) : sums));
      for (Index i = 0; i < lesser(rows - first, kLanes); ++i) {
        float* row = total.from(first + i).values;
        // Adding 0 turns -0 into 0, as a skipped block would have.
        for (Index j = 0; j < cols; j += kLanes)
          V::store(row + j, E::fma(load(row + j), splat(factors[i]), Reg{}));
      }
    }
  }
};

}  // namespace cliffless::cpu
