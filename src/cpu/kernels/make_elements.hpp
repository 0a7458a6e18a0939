// Instantiates conversion, softmax and activations for one layer.
#pragma once

#include "cpu/kernels/activation.hpp"
#include "cpu/kernels/convert.hpp"
#include "cpu/kernels/softmax.hpp"
#include "cpu/kernels/transpose.hpp"

namespace cliffless::cpu {

template <class E, class T, class... Stored>
consteval SoftmaxRoutines<T> make_softmax() {
  using K = Softmax<E, T>;
  SoftmaxRoutines<T> routines{};
  const auto add = [&]<class S>(const S* type) {
    const auto index = static_cast<int>(dtype_of(type));
    routines.for_type[0][index] = {K::template load_along<S>, K::template store_along<S>};
    routines.for_type[1][index] = {K::template load_across<S>, K::template store_across<S>};
  };
  (add(static_cast<Stored*>(nullptr)), ...);
  const auto add_passes = [&]<bool kLog>(std::bool_constant<kLog>) {
    routines.exponentiate[kLog][0] = K::template exponentiate<kLog, std::is_same_v<T, double>>;
    routines.exponentiate[kLog][1] = K::template exponentiate<kLog, true>;
    routines.make_factors[0][kLog] = K::template make_factors<false, kLog>;
    routines.make_factors[1][kLog] = K::template make_factors<true, kLog>;
  };
  add_passes(std::false_type{});
  add_passes(std::true_type{});
  routines.transpose = transpose_squares<E, T>;
  return routines;
}

template <class E>
void fence() {
  E::fence();
}

template <class E>
consteval ElementRoutines make_elements() {
  ElementRoutines routines{
      E::kLanes,
      E::kNonTemporal,
      {},
      {Transpose<E, std::uint8_t>::run, Transpose<E, std::uint16_t>::run,
       Transpose<E, std::uint32_t>::run, Transpose<E, std::uint64_t>::run},
      fence<E>,
      make_softmax<E, float, float, Float16, BFloat16>(),
      make_softmax<E, double, double>(),
      {Activate<E, Activation::none>::run, Activate<E, Activation::relu>::run,
       Activate<E, Activation::gelu>::run, Activate<E, Activation::gelu_tanh>::run,
       Activate<E, Activation::silu>::run}};
  for_each_float([&]<class From>(const From* from) {
    for_each_float([&]<class To>(const To* to) {
      routines.convert[float_index(dtype_of(from))][float_index(dtype_of(to))] =
          Convert<E, From, To>::run;
    });
  });
  return routines;
}

}  // namespace cliffless::cpu
