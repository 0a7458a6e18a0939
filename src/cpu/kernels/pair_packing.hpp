// Packs bf16, or f32 that it rounds, into the layout `pairs`, and notes the least exponent.
#pragma once

#include "cpu/kernels/rounding.hpp"
#include "cpu/micro_kernel.hpp"

namespace cliffless::cpu {

/// PairPacking::ForType for the storage type `S`.
template <class L, class S>
class PackPairs {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using U32 = typename L::U32;
  static constexpr Index kLanes = V::kLanes;
  static constexpr bool kRounds = std::is_same_v<S, float>;

  /// Loads two vectors' worth of elements as bf16, and keeps the range of their magnitudes.
  class Reader {
   public:
    CLIFFLESS_INLINE U32 load_up_to(const S* p, Index count) {
      if constexpr (kRounds) {
        using Memory = Access<L, float>;
        const Reg low = Memory::load_up_to(p, count);
        const Reg high =
            count > kLanes ? Memory::load_up_to(p + kLanes, count - kLanes) : V::splat(0);
        note(U32(low));
        note(U32(high));
        return L::round(low, high);
      } else {
        const U32 elements = L::load_up_to(p, count);
        note(Bits(elements));
        return elements;
      }
    }

    CLIFFLESS_INLINE int least_exponent() const {
      constexpr int kBelowExponent = 8 * sizeof(S) - 8;
      // Twice the least f32 that rounds to infinity.
      constexpr Index kOverflow = Index{0x7F7F8000} << 1;
      // Indexing the members themselves would keep them in memory, for the whole of a copy.
      using Lane = std::conditional_t<kRounds, std::uint32_t, std::uint16_t>;
      Lane below[sizeof(Bits) / sizeof(S)];
      Lane above[sizeof(Bits) / sizeof(S)];
      write_as(below, below_);
      write_as(above, most_);
      auto least = static_cast<Lane>(-2);
      Lane most = 0;
      for (const Lane each : below) least = each < least ? each : least;
      for (const Lane each : above) most = each > most ? each : most;
      return most >= kOverflow ? 0 : static_cast<int>((Index{least} + 1) >> kBelowExponent);
    }

   private:
    using Bits = std::conditional_t<kRounds, U32, typename L::U16>;

    /// Doubling drops the sign, and taking one away makes a zero the greatest of all.
    CLIFFLESS_INLINE void note(Bits bits) {
      const Bits magnitude = bits + bits;
      const Bits below = magnitude - 1;
      below_ = below < below_ ? below : below_;
      if constexpr (kRounds) most_ = magnitude > most_ ? magnitude : most_;
    }

    Bits below_ = ~Bits{};
    Bits most_{};
  };

  /// In memory, the earlier of two neighbours is the low half of their word.
  CLIFFLESS_INLINE static Reg in_order(U32 neighbours) {
    return Reg(neighbours << 16 | neighbours >> 16);
  }

  static int from_columns(const S* from, Index stride, Index depth, Index cols, Packing<float> to) {
    Reader reader;
    for (Index j = 0; j < cols; j += kLanes) {
      float* target = to.data + j / to.width * to.panel_stride + j % to.width;
      const auto transpose = [&](Index k, Index lines, Index terms) CLIFFLESS_LAMBDA {
        Reg square[kLanes];
        const S* line = from + j * stride + k;
        CLIFFLESS_UNROLL
        for (int i = 0; i < kLanes; ++i, line = opaque(line + stride))
          square[i] = i < lines ? in_order(reader.load_up_to(line, terms)) : V::splat(0);
        V::transpose(square);
        CLIFFLESS_UNROLL
        for (int i = 0; i < kLanes; ++i, target = opaque(target + to.row_stride)) {
          if (Index{2} * i < terms) V::store(target, square[i]);
        }
      };
      Index k = 0;
      for (; j + kLanes <= cols && k + 2 * kLanes <= depth; k += 2 * kLanes)
        transpose(k, kLanes, 2 * kLanes);
      for (; k < depth; k += 2 * kLanes) transpose(k, cols - j, depth - k);
    }
    return reader.least_exponent();
  }

  /// At most kVectors vectors of columns, which share a panel.
  template <int kVectors>
  CLIFFLESS_INLINE static void copy_rows(Reader& reader, const S* from, Index stride, Index depth,
                                         Index cols, float* to, Index to_stride) {
    const auto copy = [&](bool has_second) CLIFFLESS_LAMBDA {
      CLIFFLESS_UNROLL
      for (Index j = 0; j < kVectors * kLanes; j += 2 * kLanes) {
        const U32 first = reader.load_up_to(from + j, cols - j);
        const U32 second = has_second ? reader.load_up_to(from + stride + j, cols - j) : U32{};
        V::store(to + j, Reg(L::interleave(first, second, false)));
        if (j + kLanes < kVectors * kLanes)
          V::store(to + j + kLanes, Reg(L::interleave(first, second, true)));
      }
    };
    for (; depth > 1; depth -= 2, from += 2 * stride, to += to_stride) copy(true);
    if (depth > 0) copy(false);
  }

  static int from_rows(const S* from, Index stride, Index depth, Index cols, Packing<float> to) {
    // Several panels take their rows in stretches, so that memory is read in long runs.
    const Index stretch = cols > to.width ? 16 : depth;
    Reader reader;
    for (Index k = 0; k < depth; k += stretch) {
      float* panel = to.data + k / 2 * to.row_stride;
      for (Index j = 0; j < cols; j += to.width, panel += to.panel_stride) {
        const Index count = lesser(cols - j, to.width);
        with_constant<L::kPackedVectors>(ceil_div(count, kLanes), [&](auto n) CLIFFLESS_LAMBDA {
          const auto copy = [&](Index known) CLIFFLESS_LAMBDA {
            copy_rows<n>(reader, from + k * stride + j, stride, lesser(depth - k, stretch), known,
                         panel, to.row_stride);
          };
          count == n* kLanes ? copy(n * kLanes) : copy(count);
        });
      }
    }
    return reader.least_exponent();
  }

 public:
  static int panels(const Strided<const void>& from, Index depth, Index cols,
                    const Packing<float>& to) {
    const auto* source = static_cast<const S*>(from.data);
    return from.col_stride == 1 && (cols > 1 || from.row_stride != 1)
               ? from_rows(source, from.row_stride, depth, cols, to)
               : from_columns(source, from.col_stride, depth, cols, to);
  }

  static int rows(const Strided<const void>& from, Index rows, Index depth,
                  const Packing<float>& to) {
    Reader reader;
    const auto* source = static_cast<const S*>(from.data);
    for (float* target = to.data; rows > 0;
         --rows, source += from.row_stride, target += to.row_stride) {
      Index k = 0;
      for (; k + 2 * kLanes <= depth; k += 2 * kLanes)
        V::store(target + k / 2, in_order(reader.load_up_to(source + k, 2 * kLanes)));
      if (k < depth) V::store(target + k / 2, in_order(reader.load_up_to(source + k, depth - k)));
    }
    return reader.least_exponent();
  }
};

template <class L, class S>
inline constexpr PairPacking::ForType kPackPairsFrom = {PackPairs<L, S>::panels,
                                                        PackPairs<L, S>::rows};

/// PairPacking::narrow. A row's last vector overlaps the one before it.
template <class E>
void narrow_to_bf16(const float* from, Index stride, Index rows, Index cols, Strided<void> to) {
  using F32 = typename E::F32;
  auto* target = static_cast<BFloat16*>(to.data);
  for (; rows > 0; --rows, from += stride, target += to.row_stride) {
    for (Index at = 0; at < cols; at += 2 * E::kLanes) {
      const Index j = lesser(at, cols - 2 * E::kLanes);
      prefetch_bytes<1, 1>(target + 2 * to.row_stride + j);
      write_as(target + j,
               Rounding<E>::to_bf16(read_as<F32>(from + j), read_as<F32>(from + j + E::kLanes)));
    }
  }
}

}  // namespace cliffless::cpu
