// The three passes of a softmax over its working copy. elements/routines.hpp has their contracts.
#pragma once

#include <utility>

#include "cpu/elements/routines.hpp"
#include "cpu/kernels/exponential.hpp"
#include "cpu/kernels/rounding.hpp"
#include "cpu/kernels/tile.hpp"

namespace cliffless::cpu {

template <class E, class T>
class Softmax {
  using Reg = RegisterOf<E, T>;
  using F64 = typename E::F64;
  static constexpr Index kLanes = sizeof(Reg) / sizeof(T);
  /// Vectors of f64 for one of `T`.
  static constexpr int kParts = std::is_same_v<T, float> ? 2 : 1;
  static constexpr Index kPartLanes = kLanes / kParts;
  static constexpr T kMasked = -static_cast<T>(__builtin_inf());
  /// The rows that go across together.
  static constexpr int kBand = 4;

  template <class S>
  CLIFFLESS_INLINE static Reg load(const S* p) {
    if constexpr (sizeof(S) == 2) {
      return E::load(p);
    } else {
      return read_as<Reg>(p);
    }
  }

  /// Two at once, since they round to bf16 together.
  template <class S>
  CLIFFLESS_INLINE static void store(S* p, Reg a, S* q, Reg b) {
    if constexpr (std::is_same_v<S, BFloat16>) {
      E::store_halves(p, q, Rounding<E>::to_bf16(a, b));
    } else if constexpr (std::is_same_v<S, Float16>) {
      E::store(p, a);
      E::store(q, b);
    } else {
      write_as(p, a);
      write_as(q, b);
    }
  }

  /// Fewer than a vector's elements. The other lanes are zeros.
  template <class S>
  CLIFFLESS_INLINE static Reg load_first(const S* p, Index count) {
    if constexpr (requires { typename E::Dense; }) {
      return Access<typename E::Dense, T>::load_first(p, static_cast<int>(count));
    } else {
      S padded[kLanes] = {};
      for (Index i = 0; i < count; ++i) padded[i] = read_as<S>(p + i);
      return load(padded);
    }
  }

  template <class S>
  CLIFFLESS_INLINE static void store_first(S* p, Reg v, Index count) {
    if constexpr (requires { typename E::Dense; }) {
      VectorOf<typename E::Dense, T>::store_first(p, v, static_cast<int>(count));
    } else {
      S padded[kLanes];
      store(padded, v, padded, v);
      for (Index i = 0; i < count; ++i) write_as(p + i, padded[i]);
    }
  }

  /// Leaves the combination of all lanes in each.
  template <int kDistance, class Vector, class Combine>
  CLIFFLESS_INLINE static Vector fold(Vector v, Combine combine) {
    if constexpr (kDistance == 0) {
      return v;
    } else {
      const auto partners = [&]<std::size_t... kLane>(std::index_sequence<kLane...>)
          CLIFFLESS_LAMBDA {
        return Vector{v[kLane ^ kDistance]...};
      };
      return fold<kDistance / 2>(
          combine(v, partners(std::make_index_sequence<sizeof v / sizeof v[0]>{})), combine);
    }
  }

  CLIFFLESS_INLINE static F64 part_of(Reg v, int part) {
    if constexpr (kParts == 1) {
      return v;
    } else {
      return E::half(v, part);
    }
  }

  /// A line's two factors, as `store` applies them for an output of type `S`.
  template <class S>
  struct Finish {
    bool log;
    Reg a;
    Reg b;

    CLIFFLESS_INLINE Finish(bool is_log, const T* factors)
        : log(is_log),
          a(load(factors)),
          b(is_log || sizeof(S) > 2 ? load(factors + kLanes) : Reg{}) {}
    CLIFFLESS_INLINE Reg operator()(const T* value) const {
      const Reg v = load(value);
      return E::fma(v, a, sizeof(S) == 2 || log ? b : v * b);
    }
  };

  struct Prefetcher {
    Upcoming runs;
    Index at = 0;

    template <Index kBytes>
    CLIFFLESS_INLINE void advance() {
      prefetch_bytes<kBytes>(runs.first + at);
      if (__builtin_expect((at += runs.step) < runs.bytes, true)) return;
      at = 0;
      runs.first += runs.stride;
    }
  };

  /// `kLong` lines have several runs.
  template <bool kLog, bool kPrecise, bool kLong>
  [[gnu::noinline]] static void exponentiate_lines(const Lines<T>& all, const T* peaks,
                                                   bool zero_masked, double* sums,
                                                   const Upcoming (&upcoming)[2]) {
    const Lines<T> lines = all;
    Prefetcher input{upcoming[0]};
    Prefetcher output{upcoming[1]};
    // No peak equals a NaN.
    const Reg masked = Reg{} + (zero_masked ? kMasked : static_cast<T>(__builtin_nan("")));
    for (Index i = 0; i < lines.count; ++i, sums += 2 * kLanes) {
      const auto is_masked = load(peaks + i * kLanes) == masked;
      const Reg peak = is_masked ? Reg{} : load(peaks + i * kLanes);
      const Exponential<E, T, kPrecise> exponential(peak);
      T* values = lines.values + i * lines.stride;
      F64 totals[kParts] = {};
      Reg ones{};
      Index left = lines.vectors;
      do {
        Reg sum{};
        const auto add = [&](auto count) CLIFFLESS_LAMBDA {
          Reg v[count];
          CLIFFLESS_UNROLL
          for (int j = 0; j < decltype(count)::value; ++j) v[j] = load(values + j * kLanes);
          exponential(v);
          CLIFFLESS_UNROLL
          for (int j = 0; j < decltype(count)::value; ++j, values += kLanes) {
            if constexpr (kLog) {
              const Reg below = load(values) - peak;
              v[j] = below == 0 ? Reg{} : v[j];
              ones += below == 0 ? Reg{} + T{1} : Reg{};
              write_as(values, is_masked ? Reg{} : below);
            } else {
              write_as(values, v[j]);
            }
          }
          if constexpr (count > 2) v[0] += v[2];
          if constexpr (count > 3) v[1] += v[3];
          if constexpr (count > 1) v[0] += v[1];
          sum += v[0];
        };
        Index run = kLong ? lesser(left, kSoftmaxRun<T, kPrecise>) : left;
        for (left -= run; run >= kSoftmaxGroup; run -= kSoftmaxGroup) {
          constexpr Index kBytes = kSoftmaxGroup * sizeof(Reg) / (kPrecise ? 1 : 2);
          input.template advance<kBytes>();
          output.template advance<kBytes>();
          add(std::integral_constant<int, kSoftmaxGroup>{});
        }
        if (run > 0) with_constant<kSoftmaxGroup - 1>(run, add);
        CLIFFLESS_UNROLL
        for (int part = 0; part < kParts; ++part)
          totals[part] = kLong ? totals[part] + part_of(sum, part) : part_of(sum, part);
      } while (kLong && left > 0);
      CLIFFLESS_UNROLL
      for (int part = 0; part < kParts; ++part) {
        write_as(sums + part * kPartLanes, totals[part]);
        if (kLog) write_as(sums + kLanes + part * kPartLanes, part_of(ones, part));
      }
    }
  }

 public:
  template <class S>
  static void load_along(Rows<const void> from, Index /*rows*/, Index cols, const Lines<T>& to,
                         T* peaks) {
    const Lines<T> lines = to;
    const auto* source = static_cast<const S*>(from.data);
    T* line = lines.values;
    for (Index i = 0; i < lines.count; ++i, source += from.stride, line += lines.stride) {
      const auto copy = [&](Index at) CLIFFLESS_LAMBDA {
        const Reg v = load(source + at);
        write_as(line + at, v);
        return v;
      };
      write_as(line + (lines.vectors - 1) * kLanes, Reg{} + kMasked);
      Reg peak = copy(cols - kLanes);
      const Index body = (lines.vectors - 1) * kLanes;
      Index j = 0;
      for (; j + 4 * kLanes <= body; j += 4 * kLanes) {
        peak = E::max(peak, E::max(E::max(copy(j), copy(j + kLanes)),
                                   E::max(copy(j + 2 * kLanes), copy(j + 3 * kLanes))));
      }
      for (; j < body; j += kLanes) peak = E::max(peak, copy(j));
      write_as(peaks + i * kLanes,
               fold<kLanes / 2>(peak, [](Reg a, Reg b) CLIFFLESS_LAMBDA { return E::max(a, b); }));
    }
  }

  template <class S>
  static void store_along(const Lines<T>& from, const T* factors, bool log, Index /*rows*/,
                          Index cols, Rows<void> to) {
    const Lines<T> lines = from;
    auto* target = static_cast<S*>(to.data);
    const T* line = lines.values;
    for (Index i = 0; i < lines.count; ++i, target += to.stride, line += lines.stride) {
      const Finish<S> finish(log, factors + 2 * i * kLanes);
      const auto result = [&](Index at) CLIFFLESS_LAMBDA { return finish(line + at); };
      Index j = 0;
      if (sizeof(Reg) == kCacheLine && cols >= 8 * kLanes) {
        // Most stores would straddle two lines. Loads from the working copy do that more cheaply.
        j = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(target) / sizeof(S) % kLanes);
        if (j > 0) store(target, result(0), target, result(0));
      }
      for (; j + 2 * kLanes <= cols; j += 2 * kLanes)
        store(target + j, result(j), target + j + kLanes, result(j + kLanes));
      if (j == cols) continue;
      j = lesser(j, cols - kLanes);
      store(target + j, result(j), target + cols - kLanes, result(cols - kLanes));
    }
  }

  /// The last line overlaps the one before it, if the columns are not whole vectors.
  template <class S>
  static void load_across(Rows<const void> from, Index rows, Index cols, const Lines<T>& to,
                          T* peaks) {
    const Lines<T> lines = to;
    if (cols < kLanes) {
      Reg peak = Reg{} + kMasked;
      for (Index i = 0; i < rows; ++i) {
        const Reg v = load_first(static_cast<const S*>(from.data) + i * from.stride, cols);
        write_as(lines.values + i * kLanes, v);
        peak = E::max(peak, v);
      }
      return write_as(peaks, peak);
    }
    for (Index first = 0; first < rows; first += kBand) {
      const S* source = static_cast<const S*>(from.data) + first * from.stride;
      T* line = lines.values + first * kLanes;
      with_constant<kBand>(rows - first, [&](auto count) CLIFFLESS_LAMBDA {
        for (Index j = 0; j < cols; j += kLanes, line += lines.stride) {
          const S* column = source + lesser(j, cols - kLanes);
          Reg peak = first == 0 ? Reg{} + kMasked : load(peaks + j);
          CLIFFLESS_UNROLL
          for (int i = 0; i < decltype(count)::value; ++i) {
            const Reg v = load(column + i * from.stride);
            write_as(line + i * kLanes, v);
            peak = E::max(peak, v);
          }
          write_as(peaks + j, peak);
        }
      });
    }
  }

  template <class S>
  static void store_across(const Lines<T>& from, const T* factors, bool log, Index rows, Index cols,
                           Rows<void> to) {
    const Lines<T> lines = from;
    if (cols < kLanes) {
      const Finish<S> finish(log, factors);
      for (Index i = 0; i < rows; ++i)
        store_first(static_cast<S*>(to.data) + i * to.stride, finish(lines.values + i * kLanes),
                    cols);
      return;
    }
    for (Index first = 0; first < rows; first += kBand) {
      S* target = static_cast<S*>(to.data) + first * to.stride;
      const T* line = lines.values + first * kLanes;
      with_constant<kBand>(rows - first, [&](auto count) CLIFFLESS_LAMBDA {
        for (Index j = 0; j < cols; j += kLanes, line += lines.stride) {
          S* column = target + lesser(j, cols - kLanes);
          const Finish<S> finish(log, factors + 2 * j);
          CLIFFLESS_UNROLL
          for (int i = 0; i < decltype(count)::value; i += 2) {
            const Index next = lesser(i + 1, count - 1);
            store(column + i * to.stride, finish(line + i * kLanes), column + next * to.stride,
                  finish(line + next * kLanes));
          }
        }
      });
    }
  }

  template <bool kLog, bool kPrecise>
  static void exponentiate(const Lines<T>& all, const T* peaks, bool zero_masked, double* sums,
                           const Upcoming (&upcoming)[2]) {
    (all.vectors > kSoftmaxRun<T, kPrecise>
         ? exponentiate_lines<kLog, kPrecise, true>
         : exponentiate_lines<kLog, kPrecise, false>)(all, peaks, zero_masked, sums, upcoming);
  }

  /// Only a masked row sums to zero.
  template <bool kAcross, bool kLog>
  static void make_factors(const double* sums, Index lines, T* factors) {
    for (; lines > 0; --lines, sums += 2 * kLanes, factors += 2 * kLanes) {
      F64 parts[kParts];
      CLIFFLESS_UNROLL
      for (int part = 0; part < (kAcross ? kParts : 1); ++part) {
        const auto total = [&](const double* lanes) CLIFFLESS_LAMBDA {
          F64 v = read_as<F64>(lanes + part * kPartLanes);
          if (kAcross) return v;
          if (kParts == 2) v += read_as<F64>(lanes + kPartLanes);
          return fold<kPartLanes / 2>(v, [](F64 a, F64 b) CLIFFLESS_LAMBDA { return a + b; });
        };
        parts[part] = total(sums);
        if (kLog) {
          constexpr double kUnit = 0.5 / static_cast<double>(1ULL << (ExpConstants<T>::kLift - 1));
          parts[part] = E::max(F64{}, total(sums + kLanes) - 1.0) + parts[part] * kUnit;
        }
      }
      Reg sum;
      if constexpr (kParts == 1) {
        sum = parts[0];
      } else {
        sum = E::join(parts[0], parts[kAcross ? 1 : 0]);
      }
      const Reg a = kLog ? Reg{} + T{1} : sum == 0 ? Reg{} : T{1} / sum;
      Reg b = kLog ? -log_of_one_plus<E, T>(sum) : Reg{};
      if constexpr (!kLog && kParts == 2) {
        // What the roundings of the sum and of its reciprocal lost.
        const Reg lost =
            E::join(parts[0] - E::half(sum, 0), parts[kAcross ? 1 : 0] - E::half(sum, 1));
        b = a * E::fma(-lost, a, E::fma(-sum, a, Reg{} + T{1}));
      }
      write_as(factors, a);
      write_as(factors + kLanes, b);
    }
  }
};

}  // namespace cliffless::cpu
