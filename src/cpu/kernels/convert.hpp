// Converts rows from one floating-point type to another, four vectors of f32 at a time.
#pragma once

#include "core/copy_bytes.hpp"
#include "cpu/elements/routines.hpp"
#include "cpu/kernels/recode.hpp"
#include "cpu/kernels/rounding.hpp"
#include "cpu/kernels/tile.hpp"
#include "cpu/prefetch.hpp"

namespace cliffless::cpu {

template <class E, class From, class To>
class Convert {
  using F32 = typename E::F32;
  using F64 = typename E::F64;
  using U32 = typename E::U32;
  static constexpr Index kLanes = E::kLanes;
  static constexpr Index kStep = 4 * kLanes;
  static constexpr Index kStepBytes = kStep * sizeof(From);
  static constexpr int kVectors = sizeof(To);
  /// Stores of whole lines soon fill the queue in which they wait for those.
  static constexpr bool kFetchesOutput = sizeof(U32) == kCacheLine;
  template <class T, class U>
  static constexpr bool kIs = std::is_same_v<T, U>;

  /// A step's elements as they are stored.
  struct Converted {
    U32 vectors[kVectors];
  };

  template <class Reg>
  CLIFFLESS_INLINE static Reg saturated(Reg v) {
    using T = std::conditional_t<kIs<To, double>, double, float>;
    constexpr auto kLargest = static_cast<T>(largest_of(dtype_of(static_cast<To*>(nullptr))));
    return E::min(Reg{} + kLargest, E::max(Reg{} - kLargest, v));
  }

  CLIFFLESS_INLINE static void load(const From* from, F32 (&v)[4]) {
    if constexpr (kIs<From, double> && kIs<To, BFloat16> &&
                  requires(typename E::I32 m) { E::any(m); }) {
      // Rounding twice is right, unless the first lands midway between two values of bf16.
      typename E::I32 ties{};
      CLIFFLESS_UNROLL
      for (int i = 0; i < 4; ++i) {
        v[i] =
            E::join(read_as<F64>(from + i * kLanes), read_as<F64>(from + i * kLanes + kLanes / 2));
        ties |= U32(v[i]) << 16 == 0x80000000U;
      }
      if (!E::any(ties)) [[likely]]
        return;
    }
    CLIFFLESS_UNROLL
    for (int i = 0; i < 4; ++i, from += kLanes) {
      if constexpr (kIs<From, double>) {
        const auto a = read_as<F64>(from);
        const auto b = read_as<F64>(from + kLanes / 2);
        v[i] = kIs<To, float> ? E::join(a, b)
                              : E::join(Rounding<E>::to_odd(a), Rounding<E>::to_odd(b));
      } else if constexpr (kIs<From, float>) {
        v[i] = kIs<To, BFloat16> && !Rounding<E>::kHasBf16 ? Rounding<E>::quiet(read_as<F32>(from))
                                                           : read_as<F32>(from);
      } else if constexpr (sizeof(From) == 2) {
        v[i] = E::load(from);
      } else if (i % 2 == 0) {
        Rounding<E>::from_fp8(from, v + i);
      }
    }
  }

  template <bool kSaturate>
  CLIFFLESS_INLINE static Converted convert(const From* from) {
    if constexpr (sizeof(From) == 1 && sizeof(To) == 1 &&
                  (kSaturate || !kIs<From, To>)&&requires { E::pick_bytes; })
      return {Recode<E, From, To, kSaturate>::apply(read_as<U32>(from))};
    Converted out;
    if (kIs<From, To> && (kIs<To, double> || !kSaturate)) {
      CLIFFLESS_UNROLL
      for (int i = 0; i < kVectors; ++i) out.vectors[i] = read_as<U32>(from + i * kStep / kVectors);
    } else {
      F32 v[4];
      load(from, v);
      if constexpr (!kIs<To, double>) {
        CLIFFLESS_UNROLL
        for (F32& each : v) each = kSaturate ? saturated(each) : each;
      }
      CLIFFLESS_UNROLL
      for (int i = 0; i < kVectors; ++i) out.vectors[i] = narrowed(v, i);
    }
    if constexpr (kIs<To, double>) {
      CLIFFLESS_UNROLL
      for (U32& each : out.vectors) each = kSaturate ? U32(saturated(F64(each))) : each;
    }
    return out;
  }

  CLIFFLESS_INLINE static U32 narrowed(const F32 (&v)[4], int i) {
    if constexpr (kIs<To, double>) {
      return U32(E::half(v[i / 2], i % 2));
    } else if constexpr (kIs<To, float>) {
      return U32(v[i]);
    } else if constexpr (kIs<To, Float16>) {
      return E::pack_f16(v[2 * i], v[2 * i + 1]);
    } else if constexpr (kIs<To, BFloat16> && sizeof(From) == 1) {
      return E::pack_halves(U32(v[2 * i]) >> 16, U32(v[2 * i + 1]) >> 16);  // These are exact.
    } else if constexpr (kIs<To, BFloat16>) {
      return Rounding<E>::to_bf16(v[2 * i], v[2 * i + 1]);
    } else {
      return Rounding<E>::template to_fp8<To>(v);
    }
  }

  /// Converts `count` steps in each of `ways` stretches that follow each other. They take turns,
  /// since some CPUs read memory fastest in several streams.
  template <bool kSaturate>
  [[gnu::noinline]] static void steps(const From* from, To* to, Index count, Index ways,
                                      bool non_temporal, Prefetch prefetch) {
    const Index turn = ways == 1 ? count : greater(256 / kStepBytes, 2);
    const Index apart = count * kStep;
    for (; count > 0; count -= turn, from += turn * kStep, to += turn * kStep) {
      for (Index way = 0; way < ways; ++way) {
        const From* source = from + way * apart;
        To* target = to + way * apart;
        for (const To* end = target + lesser(turn, count) * kStep; target < end; source += kStep) {
          if (prefetch.distance != 0) {
            prefetch_bytes<kStepBytes>(moved(source, prefetch.distance), prefetch.into_l1);
            if (kFetchesOutput && !non_temporal)
              prefetch_bytes<sizeof(Converted), 1>(moved(target, prefetch.distance));
          }
          const Converted out = convert<kSaturate>(source);
          CLIFFLESS_UNROLL
          for (int i = 0; i < kVectors; ++i, target += kStep / kVectors)
            E::kNonTemporal&& non_temporal ? E::store_non_temporal(target, out.vectors[i])
                                           : write_as(target, out.vectors[i]);
        }
      }
    }
  }

  template <class T>
  CLIFFLESS_INLINE static void prefetch_start(const T* row, Index cols) {
    for (Index at = 0; at < lesser(cols, 1024 / sizeof(T)); at += kCacheLine / sizeof(T))
      prefetch_bytes<1>(row + at);
  }

 public:
  static void run(Rows<const void> from, Index rows, Index cols, Rows<void> to,
                  ConvertFlags flags) {
    const Index streams = flags.streams;
    constexpr Index kRowsAhead = 8;
    constexpr Index kHeadSteps = ceil_div(kCacheLine, sizeof(Converted));
    // Narrower vectors straddle fewer lines.
    constexpr Index kAlignedFrom = (sizeof(U32) == kCacheLine ? 8 : 32) * kStep;
    constexpr Index kEnd = kHeadSteps * kStep;
    const auto run_steps = [flags](const From* source, To* target, Index count, Index ways,
                                   bool non_temporal) CLIFFLESS_LAMBDA {
      (flags.saturate ? steps<true>
                      : steps<false>)(source, target, count, ways, non_temporal,
                                      {flags.prefetch_distance, flags.prefetch_into_l1});
    };
    const auto* source = static_cast<const From*>(from.data);
    auto* target = static_cast<To*>(to.data);
    for (; rows > 0; --rows, source += from.stride, target += to.stride) {
      // The body is whole lines if it is long enough to repay that. The ends overlap it, and are
      // read first in case the body overwrites them.
      const auto address = reinterpret_cast<std::uintptr_t>(target);
      const bool non_temporal = flags.non_temporal && address % sizeof(To) == 0 && cols >= 2 * kEnd;
      const Index head =
          non_temporal || cols >= kAlignedFrom ? -address % kCacheLine / sizeof(To) : 0;
      const Index end_steps = non_temporal ? kHeadSteps : 1;
      const Index count = (cols - head) / kStep & -end_steps;
      const Index tail = cols - head - count * kStep;
      To first[kEnd];
      To last[kEnd];
      if (head > 0) run_steps(source, first, kHeadSteps, 1, false);
      const bool holds_tail = tail > 0 && (non_temporal || !flags.staged);
      if (holds_tail) run_steps(source + cols - end_steps * kStep, last, end_steps, 1, false);
      if (rows > kRowsAhead) {
        prefetch_start(source + kRowsAhead * from.stride, cols);
        const To* ahead = target + kRowsAhead * to.stride;
        if (!non_temporal) prefetch_start(ahead, cols);
        if (non_temporal && reinterpret_cast<std::uintptr_t>(ahead) % kCacheLine != 0)
          prefetch_bytes<1>(ahead);
        if (non_temporal && reinterpret_cast<std::uintptr_t>(ahead + cols) % kCacheLine != 0)
          prefetch_bytes<1>(ahead + cols);
      }
      // An odd multiple of 8 steps keeps the stretches out of each other's cache sets.
      const Index each = flags.staged || streams == 1 || count * kStepBytes < 32768
                             ? 0
                             : ((count / streams - 8) & -16) + 8;
      if (each > 0) run_steps(source + head, target + head, each, streams, non_temporal);
      const Index done = head + streams * each * kStep;
      run_steps(source + done, target + done, count - streams * each, 1, non_temporal);
      // A plain store must keep out of a line that was streamed.
      if (head > 0)
        non_temporal ? copy_bytes(target, first, head * sizeof(To))
                     : copy_bytes(target, first, sizeof first);
      if (tail > 0 && non_temporal)
        copy_bytes(target + cols - tail, last + kEnd - tail, tail * sizeof(To));
      if (holds_tail && !non_temporal) copy_bytes(target + cols - kStep, last, sizeof(Converted));
      if (tail > 0 && !holds_tail)
        run_steps(source + cols - kStep, target + cols - kStep, 1, 1, false);
    }
  }
};

/// Transposes kLanes x kShort elements with no gaps on that side, which are kShort vectors, into
/// kShort rows; or the other way. It goes backwards, as `transpose_squares` does.
template <class E, int kShort, bool kApart>
void transpose_short(Rows<const float> from, Index length, Rows<float> to) {
  for (Index at = (length - 1) / E::kLanes * E::kLanes; at >= 0; at -= E::kLanes) {
    typename E::F32 in[kShort];
    CLIFFLESS_UNROLL
    for (int i = 0; i < kShort; ++i) {
      in[i] = read_as<typename E::F32>(kApart ? from.data + at * kShort + i * E::kLanes
                                              : from.data + i * from.stride + at);
    }
    CLIFFLESS_UNROLL
    for (int i = 0; i < kShort; ++i) {
      // Each lane's place in all of `in`.
      const auto element = E::kEachLane + i * E::kLanes;
      const auto place =
          kApart ? E::kEachLane * kShort + i : element % kShort * E::kLanes + element / kShort;
      auto out = E::pick(in[0], in[1], place);
      CLIFFLESS_UNROLL
      for (int v = 2; v < kShort; ++v) {
        out = E::pick(out, in[v], place / E::kLanes == v ? place | E::kLanes : E::kEachLane);
      }
      write_as(kApart ? to.data + i * to.stride + at : to.data + at * kShort + i * E::kLanes, out);
    }
  }
}

template <class E, class T>
void transpose_squares(Rows<const T> from, Index rows, Index cols, Rows<T> to) {
  using Reg = std::conditional_t<std::is_same_v<T, float>, typename E::F32, typename E::F64>;
  constexpr Index kSide = sizeof(Reg) / sizeof(T);
  if constexpr (std::is_same_v<T, float> && requires { E::kEachLane; }) {
    const bool apart = cols < rows;
    if (const Index side = lesser(rows, cols);
        side >= 2 && side <= kMostPicked && side == (apart ? from.stride : to.stride)) {
      return with_constant<kMostPicked - 1>(side - 1, [&](auto n) CLIFFLESS_LAMBDA {
        apart ? transpose_short<E, n + 1, true>(from, rows, to)
              : transpose_short<E, n + 1, false>(from, cols, to);
      });
    }
  }
  // From the last rows to the first, and so a row's overflow is written before the next row is.
  for (Index i = (rows - 1) / kSide * kSide; i >= 0; i -= kSide) {
    T* target = to.data + i;
    for (Index j = 0; j < cols; j += kSide) {
      Reg square[kSide];
      const T* source = from.data + i * from.stride + j;
      CLIFFLESS_UNROLL
      for (int r = 0; r < kSide; ++r, source = opaque(source + from.stride))
        square[r] = read_as<Reg>(source);
      E::transpose(square);
      CLIFFLESS_UNROLL
      for (int r = 0; r < kSide; ++r, target = opaque(target + to.stride))
        write_as(target, square[r]);
    }
  }
}

}  // namespace cliffless::cpu
