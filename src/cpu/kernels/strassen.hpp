// The sums that Strassen's algorithm and 3M take before a product, and after it.
#pragma once

#include "cpu/kernels/pairs.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

/// `S` is the storage type, or that of its parts.
template <class L, class T, class S, bool kComplex>
class SumOperands {
  using V = std::conditional_t<kComplex, Pairs<L, T>, VectorOf<L, T>>;
  using Reg = typename V::Reg;
  static constexpr Index kParts = kComplex ? 2 : 1;

  template <int kCount>
  [[gnu::noinline]] static void run_with(const OperandSum<T>& terms, Index rows, Index cols, T* to,
                                         Index stride, bool add) {
    const S* from[kCount];
    Reg signs[kCount];
    CLIFFLESS_UNROLL
    for (int t = 0; t < kCount; ++t) {
      from[t] = static_cast<const S*>(terms.blocks[t]);
      signs[t] = V::splat(terms.signs[t]);
    }
    const Reg re = V::splat(terms.parts.re);
    const Reg im = V::splat(terms.parts.im);
    const auto sum = [&](Index at, Index count) CLIFFLESS_LAMBDA {
      using Memory = std::conditional_t<kComplex, V, Access<L, T>>;
      Reg total = V::mul(signs[0], Memory::load_up_to(from[0] + at, count));
      CLIFFLESS_UNROLL
      for (int t = 1; t < kCount; ++t)
        total = V::fma(signs[t], Memory::load_up_to(from[t] + at, count), total);
      return total;
    };
    const auto value = [&](Index at, Index count) CLIFFLESS_LAMBDA {
      const Reg low = sum(kParts * at, kParts * count);
      if constexpr (kComplex) {
        const Reg high = sum(2 * at + V::kLanes, 2 * count - V::kLanes);
        return V::fma(im, V::template parts<1>(low, high),
                      V::mul(re, V::template parts<0>(low, high)));
      }
      return low;
    };
    for (Index row = 0; rows > 0; --rows, row += terms.stride, to += stride) {
      Index j = 0;
      for (; !add && j + V::kLanes <= cols; j += V::kLanes)
        V::store(to + j, value(row + j, V::kLanes));
      for (; j < cols; j += V::kLanes) {
        const Reg v = value(row + j, cols - j);
        V::store(to + j, add ? v + V::load(to + j) : v);
      }
    }
  }

 public:
  static void run(const OperandSum<T>& terms, Index rows, Index cols, T* to, Index stride,
                  bool add) {
    with_constant<OperandSum<T>::kMost>(terms.count, [&](auto n) CLIFFLESS_LAMBDA {
      run_with<n>(terms, rows, cols, to, stride, add);
    });
  }
};

/// Gives every output a tile that begins at its row `i`, and lies wholly within it. Betas are 0
/// or 1.
template <class L, int kParts, class T, class V, int kRows, int kVectors>
CLIFFLESS_INLINE void update_whole_outputs(Tile<V, kRows, kVectors>& tile,
                                           const OutputUpdates<T>& outputs, Index i) {
  using P = Pairs<L, T>;
  using Reg = typename P::Reg;
  for (const OutputUpdate<T>* output = outputs.each; output < outputs.each + outputs.count;
       ++output) {
    const Reg factor = kParts == 2 ? P::repeated(output->factor) : P::splat(output->factor.re);
    const Index stride = output->row_stride;
    const auto apply = [&](auto adds) CLIFFLESS_LAMBDA {
      T* c = output->data + i * stride;
      const auto update = [&](int at, Reg v) CLIFFLESS_LAMBDA {
        T* place = c + at * V::kLanes;
        P::store(place, adds ? P::fma(factor, v, P::load(place)) : P::mul(factor, v));
      };
      tile.each([&](Reg& sum, int /*row*/, int j) CLIFFLESS_LAMBDA {
        if constexpr (kParts == 2) {
          sum = P::afresh(sum);
          update(2 * j, P::template doubled<0>(sum));
          update(2 * j + 1, P::template doubled<1>(sum));
        } else {
          update(j, sum);
        }
        if (j + 1 == kVectors) c = opaque(c + stride);
      });
    };
    output->beta != 0 ? apply(std::true_type{}) : apply(std::false_type{});
  }
}

/// The same for any outputs, from `rows` of sums in memory, `width` apart.
template <class L, class T>
[[gnu::noinline]] void update_outputs(const T* sums, Index rows, Index width,
                                      const OutputUpdates<T>& outputs, Index i) {
  using P = Pairs<L, T>;
  using Reg = typename P::Reg;
  for (int s = 0; s < outputs.count; ++s) {
    const OutputUpdate<T> output = outputs.each[s];
    const Reg factor = P::repeated(output.factor);
    for (Index r = 0; r < lesser(output.rows - i, rows); ++r) {
      T* c = output.data + (i + r) * output.row_stride;
      for (Index j = 0; j < output.cols; j += P::kLanes) {
        Reg v = P::load(sums + r * width + (outputs.complex ? j / 2 & -P::kLanes : j));
        if (outputs.complex)
          v = (j & P::kLanes) == 0 ? P::template doubled<0>(v) : P::template doubled<1>(v);
        const Index count = output.cols - j;
        P::store_up_to(
            c + j,
            output.beta == 0
                ? P::mul(factor, v)
                : P::fma(factor, v, P::mul(P::splat(output.beta), P::load_up_to(c + j, count))),
            count);
      }
    }
  }
}

}  // namespace cliffless::cpu
