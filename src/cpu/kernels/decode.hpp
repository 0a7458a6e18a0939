// Everything that depends on a quantized format: a file's rows to a packed panel, and a packed
// panel to bytes and scales. quant/routines.hpp has the layouts.
#pragma once

#include <utility>

#include "cpu/kernels/tile.hpp"
#include "cpu/quant/routines.hpp"
#include "cpu/simd/lanes.hpp"
#include "formats/blocks.hpp"

namespace cliffless::cpu {

/// Weight k of a lane is scales[k / group] · byte k % 4 of codes[k / 4] + offsets[k / group].
template <class L>
struct Decoded {
  using Vectors = Lanes<L::F32::kLanes>;

  typename Vectors::U32 codes[kChunk / 4];
  typename Vectors::F32 scales[kChunk / 16];
  typename Vectors::F32 offsets[kChunk / 16];

  /// 32 weights of each row, as the integer kernels read them.
  struct Group {
    const typename Vectors::U32* words;
    const typename Vectors::F32* scales;

    CLIFFLESS_INLINE auto word(int i) const { return words[i]; }
    CLIFFLESS_INLINE auto scale(int part) const { return scales[part]; }
    CLIFFLESS_INLINE auto offset(int part) const { return scales[kChunk / 16 + part]; }
  };
};

enum class Codes { unsigned_integers, signed_integers, floats };
template <class F>
inline constexpr Codes kCodesOf = has_float_codes(F::kType) ? Codes::floats
                                  : F::kBits == 8           ? Codes::signed_integers
                                                            : Codes::unsigned_integers;

/// The value of one byte of each lane's codes.
template <class L, Codes kCodes, class Vectors = Lanes<L::F32::kLanes>>
CLIFFLESS_INLINE auto value_of(typename Vectors::U32 codes, int byte) {
  using F32 = typename Vectors::F32;
  using I32 = typename Vectors::I32;
  const auto at_top = codes << (24 - 8 * byte);
  if constexpr (kCodes == Codes::floats) {
    // A subnormal is first read with a leading one. Subnormal f32s would be slow, or flushed.
    const auto normal = F32((at_top >> 4 & 0x07F00000U) + (120U << 23));
    const F32 subnormal = normal + normal - 0x1p-6F;
    return F32(typename Vectors::U32(subnormal < normal ? subnormal : normal) |
               (at_top & 0x80000000U));
  } else if constexpr (kCodes == Codes::signed_integers) {
    return __builtin_convertvector(I32(at_top) >> 24, F32);
  } else {
    return __builtin_convertvector(I32(L::byte_of(codes, byte)), F32);
  }
}

template <class L, class F>
class Decode {
  using V = typename L::F32;
  static constexpr Index kLanes = V::kLanes;
  using U32 = typename Lanes<kLanes>::U32;
  using F32 = typename Lanes<kLanes>::F32;
  static constexpr formats::Layout kLayout = F::kLayout;
  static constexpr Index kSize = block_size(F::kType);
  static constexpr Index kBytes = size_of(F::kType);
  static constexpr int kParts = 32 / F::kGroup;
  static constexpr Index kHeadsAt = 4 * kLanes * kLayout.words;
  static_assert(sizeof(Decoded<L>) == kLanes * kDecodedRowBytes);
  static_assert(kLayout.words >= 4);
  static_assert(4 * kLayout.words + kLayout.heads * kLayout.head_bytes == kBytes);

  /// The entries for a vector of indices in memory. Gather instructions are slower than these loads
  /// on Zen 3, and far slower under Intel's microcode against Downfall.
  template <std::size_t... kLane>
  CLIFFLESS_INLINE static U32 gather(const std::uint32_t* book, const U32* indices,
                                     std::index_sequence<kLane...> /*lanes*/) {
    const auto* bytes = reinterpret_cast<const std::byte*>(indices);
    if constexpr (kLanes == 1) {
      return U32{book[read_as<std::uint32_t>(bytes)]};
    } else {
      std::uint64_t pairs[kLanes / 2];
      CLIFFLESS_UNROLL
      for (Index i = 0; i < kLanes / 2; ++i)
        pairs[i] = opaque(read_as<std::uint64_t>(bytes + 8 * i));
      return U32{book[static_cast<std::uint32_t>(pairs[kLane / 2] >> kLane % 2 * 32)]...};
    }
  }

  /// One block of each row of a packed panel.
  struct Blocks {
    const std::byte* __restrict data;

    CLIFFLESS_INLINE U32 word(Index i) const { return read_as<U32>(data + 4 * kLanes * i); }
    CLIFFLESS_INLINE U32 head(Index i) const {
      using Short = std::conditional_t<kLayout.head_bytes == 1, typename Lanes<kLanes>::U8,
                                       typename Lanes<kLanes>::U16>;
      return __builtin_convertvector(read_as<Short>(data + kHeadsAt + 2 * kLanes * i), U32);
    }
    CLIFFLESS_INLINE F32 half(Index i) const {
      return __builtin_bit_cast(
          F32, V::load(reinterpret_cast<const Float16*>(data + kHeadsAt) + kLanes * i));
    }
    CLIFFLESS_INLINE static F32 to_float(U32 x) {
      return __builtin_convertvector(typename Lanes<kLanes>::I32(x), F32);
    }
    CLIFFLESS_INLINE static F32 from_half(U32 x) {
      Float16 halves[kLanes];
      write_as(halves, __builtin_convertvector(x, typename Lanes<kLanes>::U16));
      return __builtin_bit_cast(F32, V::load(halves));
    }
    CLIFFLESS_INLINE static U32 look_up(const std::int8_t (&table)[16], U32 indices) {
      return L::look_up(table, indices);
    }
    CLIFFLESS_INLINE static U32 ternary_digits(U32 fractions, int place) {
      using Signed = typename Lanes<kLanes>::SignedBytes;
      // Comparisons are signed. Tripling keeps this offset of 128.
      auto rest = typename Lanes<kLanes>::Bytes(fractions ^ 0x80808080U);
      CLIFFLESS_UNROLL
      for (int i = 0; i < place; ++i) rest += rest + rest;
      return U32(-(Signed(rest) > 85 - 128) - (Signed(rest) > 170 - 128));
    }
  };

 public:
  /// Group `g` of a block of a packed panel, read as a decoded one is.
  struct Packed {
    static constexpr int kGroups = kSize / 32;
    static constexpr Index kBlockBytes = kLanes * kBytes;

    /// Whether kernels also decode it in registers.
    static constexpr bool kIsCheap = F::kDecodeWork == 1;

    const std::byte* block;
    int g;

    CLIFFLESS_INLINE U32 word(int i) const { return F::codes(Blocks{block}, g, i); }
    CLIFFLESS_INLINE F32 scale(int part) const {
      const F32 own = F::scale(Blocks{block}, g * kParts + part);
      if constexpr (kCodesOf<F> != Codes::floats) {
        return own;
      } else {
        // The kernels read the code of NaN as a number, so the scale carries it to the sum.
        U32 nans{};
        CLIFFLESS_UNROLL
        for (int i = 0; i < 8; ++i) nans |= (word(i) & 0x7F7F7F7FU) + 0x01010101U;
        return F32(U32(own) | U32((nans & 0x80808080U) != 0));
      }
    }
    CLIFFLESS_INLINE F32 offset(int part) const {
      if constexpr (F::kHasMin) return -F::min(Blocks{block}, g * kParts + part);
      return scale(part) * static_cast<float>(-F::kZero);
    }
    /// A long block with its scales at the end is not read in order, and needs more of a lead.
    CLIFFLESS_INLINE void prefetch(Prefetch how) const {
      constexpr Index kShare = kBlockBytes / kGroups;
      constexpr Index kMore = kSize == 32 ? 0 : kBlockBytes * (kLayout.heads_at > 0 ? 3 : 1) / 4;
      prefetch_bytes<kShare>(block + how.distance + g * kShare + kMore, how.into_l1);
    }
  };

  static void decode(const std::byte* __restrict panel, Index depth,
                     std::byte* __restrict decoded) {
    auto& to = *reinterpret_cast<Decoded<L>*>(decoded);
    if constexpr (formats::HasCodeBook<F>) {
      decode_with_book(panel, to);
    } else {
      for (Index first = 0; first * 32 < depth; first += Packed::kGroups) {
        CLIFFLESS_UNROLL
        for (int g = 0; g < Packed::kGroups; ++g) {
          const Packed from{panel, g};
          const Index at = kSize == kChunk ? g : first + g;
          CLIFFLESS_UNROLL
          for (int i = 0; i < 8; ++i) to.codes[8 * at + i] = from.word(i);
          decode_scales(from, at, to);
        }
        panel = opaque(panel + Packed::kBlockBytes);
      }
    }
  }

  static void interleave(const std::byte* from, Index row_bytes, Index rows, Index depth,
                         std::byte* panel, const Interleaving& ahead) {
    const std::byte* upcoming = ahead.upcoming;
    const int halves = ahead.half_pace ? 1 : 0;
    const Index lead = ahead.lead;
    Index lane = 0;
    for (; depth > 0; depth -= kSize, from += kBytes, panel += kLanes * kBytes) {
      if (rows < kLanes) {
        interleave_short(from, row_bytes, rows, panel);
        continue;
      }
      // Four words at a time; the last four may overlap those before.
      constexpr Index kTurns = ceil_div(kLayout.words, 4);
      constexpr Index kShare = ceil_div(kLanes * kBytes, kTurns);
      for (Index turn = 0; turn < kTurns; ++turn) {
        const Index first = lesser(4 * turn, kLayout.words - 4);
        prefetch_bytes<kShare>(upcoming);
        upcoming += kShare >> halves;
        CLIFFLESS_UNROLL
        for (Index line = 0; line < kShare; line += kCacheLine, lane = (lane + 1) & (kLanes - 1))
          prefetch_bytes<1, 1>(from + 16 * turn + lead + lane * row_bytes);
        U32 words[4];
        L::gather_words(from + kLayout.words_at + 4 * first, row_bytes, words);
        CLIFFLESS_UNROLL
        for (Index i = 0; i < 4; ++i) write_as(panel + 4 * kLanes * (first + i), words[i]);
      }
      const std::byte* row = from;
      CLIFFLESS_UNROLL
      for (Index i = 0; i < kLanes; ++i, row = opaque(row + row_bytes)) move_heads(row, i, panel);
    }
  }

 private:
  CLIFFLESS_INLINE static void decode_scales(const Packed& from, Index at, Decoded<L>& to) {
    CLIFFLESS_UNROLL
    for (int part = 0; part < kParts; ++part) {
      to.scales[at * kParts + part] = from.scale(part);
      if constexpr (F::kBits < 8) to.offsets[at * kParts + part] = from.offset(part);
    }
  }

  /// All the indices are stored first, so that no load waits for a store of another width.
  CLIFFLESS_INLINE static void decode_with_book(const std::byte* __restrict block,
                                                Decoded<L>& __restrict to) {
    static_assert(kSize == kChunk);
    constexpr int kEntries = 32 / F::kSpan;
    constexpr int kWords = F::kSpan / 4;
    U32 indices[Packed::kGroups][kEntries];
    CLIFFLESS_UNROLL
    for (int g = 0; g < Packed::kGroups; ++g) {
      CLIFFLESS_UNROLL
      for (int e = 0; e < kEntries; ++e) indices[g][e] = F::index(Blocks{block}, g, e);
    }
    for (int turn = 0; turn < Packed::kGroups; turn = opaque(turn + 1)) {
      const int g = turn & 7;
      const U32* stored = afresh(indices[g]);
      CLIFFLESS_UNROLL
      for (int e = 0; e < kEntries; ++e) {
        const U32 entry = gather(F::kBook.entries, stored + e, std::make_index_sequence<kLanes>{});
        U32 words[kWords];
        CLIFFLESS_UNROLL
        for (int i = 0; i < kWords; ++i)
          words[i] = F::codes(Blocks{block}, g, kWords * e + i, entry);
        CLIFFLESS_UNROLL
        for (int i = 0; i < kWords; ++i) to.codes[8 * g + kWords * e + i] = words[i];
      }
    }
    CLIFFLESS_UNROLL
    for (int g = 0; g < Packed::kGroups; ++g) decode_scales({block, g}, g, to);
  }

  CLIFFLESS_INLINE static void move_heads(const std::byte* block, Index lane, std::byte* panel) {
    CLIFFLESS_UNROLL
    for (Index head = 0; head < kLayout.heads; ++head) {
      __builtin_memcpy(panel + kHeadsAt + (head * kLanes + lane) * kLayout.head_bytes,
                       block + kLayout.heads_at + 2 * head, kLayout.head_bytes);
    }
  }

  /// The rows that a panel lacks are zeros.
  [[gnu::noinline]] static void interleave_short(const std::byte* from, Index row_bytes, Index rows,
                                                 std::byte* panel) {
    __builtin_memset(panel, 0, kLanes * kBytes);
    for (Index lane = 0; lane < rows; ++lane, from += row_bytes) {
      for (Index i = 0; i < kLayout.words; ++i)
        __builtin_memcpy(panel + 4 * (i * kLanes + lane), from + kLayout.words_at + 4 * i, 4);
      move_heads(from, lane, panel);
    }
  }
};

}  // namespace cliffless::cpu
