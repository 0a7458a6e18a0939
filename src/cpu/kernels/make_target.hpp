// Instantiates packing, the epilogues and the dense micro-kernels for one vector layer.
#pragma once

#include "cpu/elements/routines.hpp"
#include "cpu/kernels/complex.hpp"
#include "cpu/kernels/copy.hpp"
#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/gemm.hpp"
#include "cpu/kernels/gemv.hpp"
#include "cpu/kernels/make_record.hpp"
#include "cpu/kernels/packed_gemm.hpp"
#include "cpu/quant/routines.hpp"

namespace cliffless::cpu {

template <class L, class T>
constexpr MicroKernel make_gemm_record(bool complex = false) {
  MicroKernel record =
      make_record<L, T>(MicroKernel::Role::gemm, L::kGemmMr, L::kGemmVectors, "lanes", complex);
  record.b_layout = {Layout::Kind::panels, record.nr};
  record.edge = complex ? 0 : kMostEdgeCols<L, T>;
  return record;
}

template <class L, class T>
constexpr MicroKernel make_packed_record(MicroKernel::Role role, bool complex = false) {
  MicroKernel record =
      make_record<L, T>(role, L::kPackedMr, L::kPackedVectors,
                        role == MicroKernel::Role::strassen ? "strassen" : "lanes", complex);
  record.a_layout = {Layout::Kind::panels, PackedGemm<L, T>::kPanelRows};
  record.b_layout = {Layout::Kind::panels, record.nr};
  return record;
}

/// Adds all that reads or writes the storage type `S`.
template <class L, class T, class S>
consteval void add_type(DenseRoutines<T>& routines) {
  constexpr auto kIndex = static_cast<int>(dtype_of(static_cast<S*>(nullptr)));
  routines.for_type[kIndex] = {Copy<L, T, S>::widen, Copy<L, T, S>::narrow, nullptr};
  if constexpr (Access<L, T>::template kNative<S>) {
    using InPanels = std::conditional_t<std::is_same_v<S, BFloat16>, Paired, S>;
    routines.for_type[kIndex].sum_operands = SumOperands<L, T, S, false>::run;
    routines.gemm.multiply.functions[kIndex] = Gemm<L, T, InPanels>::run;
    routines.packed_gemm.multiply_packing.functions[kIndex] =
        PackedGemm<L, T>::template run_packing<S>;
    routines.gemv.multiply.functions[kIndex] = Gemv<L, T, S>::run;
    routines.dot.multiply.functions[kIndex] = Dot<L, T, S>::run;
    routines.dot.multiply_thin.functions[kIndex] = ThinDot<L, T, S>::run;
    routines.dot.multiply_two_columns.functions[kIndex] = ThinDot<L, T, S>::run_two_columns;
  }
  if constexpr (std::is_same_v<S, T>) {
    routines.complex_gemm.multiply.functions[kIndex] = Gemm<L, T, T, 2>::run;
    routines.complex_packed_gemm.multiply_packing.functions[kIndex] =
        PackedGemm<L, T, 2>::template run_packing<T>;
  }
}

template <class L, class T>
consteval DenseRoutines<T> make_routines() {
  using Role = MicroKernel::Role;
  DenseRoutines<T> routines{
      .gemm = {make_gemm_record<L, T>(), {}},
      .complex_gemm = {make_gemm_record<L, T>(true), {}},
      .packed_gemm = {make_packed_record<L, T>(Role::packed_gemm),
                      PackedGemm<L, T>::run,
                      {},
                      nullptr},
      .complex_packed_gemm = {make_packed_record<L, T>(Role::packed_gemm, true),
                              PackedGemm<L, T, 2>::run,
                              {},
                              nullptr},
      .strassen = {make_packed_record<L, T>(Role::strassen), PackedGemm<L, T>::run_strassen},
      .gemv = {make_record<L, T>(Role::gemv, L::kGemvMr, L::kGemvVectors, "strands"), {}},
      .dot = {make_record<L, T>(Role::dot, L::kDotMr, 1, "dots"), {}, {}, {}, nullptr},
      .for_type = {},
      .add_chunks = add_chunks<L, T>,
      .sum_complex_operands = SumOperands<L, T, T, true>::run,
      .merge = Complex<L, T>::merge,
      .expand = Complex<L, T>::expand,
      .scale = Complex<L, T>::scale};
  // All the lanes of a vector work on one dot product.
  routines.dot.nr = Dot<L, T, T>::columns_for(L::kDotMr);
  routines.dot.kr = routines.dot.lanes;
  if constexpr (VectorOf<L, T>::kLanes > 1)
    routines.dot.multiply_complex_vectors = ThinDot<L, T, T>::run_complex_vectors;
  add_type<L, T, float>(routines);
  add_type<L, T, Float16>(routines);
  add_type<L, T, BFloat16>(routines);
  if constexpr (std::is_same_v<T, double>) {
    add_type<L, T, double>(routines);
  } else {
    routines.packed_gemm.multiply_packing_pairs = PackedGemm<L, T>::template run_packing<Paired>;
  }
  return routines;
}

template <class L>
consteval Target make_target(const QuantRoutines* quant, const ElementRoutines* elements,
                             const AttentionRoutines* attention) {
  return {.f32 = make_routines<L, float>(),
          .f64 = make_routines<L, double>(),
          .widen_pairs = widen_pairs<L>,
          .quant = quant,
          .elements = elements,
          .attention = attention,
          .probe_read = probe_read<L>};
}

}  // namespace cliffless::cpu
