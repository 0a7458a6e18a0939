// Instantiates every kernel for one vector layer.
#pragma once

#include "cpu/elements/routines.hpp"
#include "cpu/kernels/column.hpp"
#include "cpu/kernels/complex.hpp"
#include "cpu/kernels/copy.hpp"
#include "cpu/kernels/dot.hpp"
#include "cpu/kernels/multiply.hpp"
#include "cpu/kernels/probes.hpp"
#include "cpu/kernels/stream.hpp"
#include "cpu/quant/routines.hpp"

namespace cliffless::cpu {

template <class L, class T, class S>
consteval typename DenseRoutines<T>::ForType make_routines_for() {
  typename DenseRoutines<T>::ForType routines{};
  if constexpr (sizeof(S) <= sizeof(T)) {
    routines.widen = Copy<L, T, S>::widen;
    routines.narrow = Copy<L, T, S>::narrow;
    if constexpr (Access<L, T>::template kNative<S>) {
      routines.multiply = Multiply<L, T, S>::run;
      routines.stream = Stream<L, T, S>::run;
      routines.column_packing = Column<L, T>::template run_packing<S>;
      routines.dot = Dot<L, T, S>::run;
      routines.dot_pairs = Dot<L, T, S>::run_pairs;
      routines.mix = Mix<L, T, S, false>::run;
    }
  }
  return routines;
}

template <class L, class T>
consteval DenseRoutines<T> make_routines() {
  return {{make_routines_for<L, T, float>(), make_routines_for<L, T, double>(),
           make_routines_for<L, T, Float16>(), make_routines_for<L, T, BFloat16>()},
          {.multiply = Multiply<L, T, T, 2>::run,
           .stream = nullptr,
           .column_packing = Column<L, T, 2>::template run_packing<T>,
           .dot = nullptr,
           .dot_pairs = nullptr,
           .widen = nullptr,
           .narrow = nullptr,
           .mix = Mix<L, T, T, true>::run},
          Column<L, T>::run,
          Column<L, T, 2>::run,
          add_chunks<L, T>,
          Column<L, T>::run_shared,
          Complex<L, T>::merge,
          Complex<L, T>::expand,
          Complex<L, T>::scale};
}

template <class L, class T>
consteval Geometry make_geometry() {
  const int lanes = VectorOf<L, T>::kLanes;
  return {.lanes = lanes,
          .tile_rows = L::kTileRows,
          .panel_width = L::kTileVectors * lanes,
          .column_rows = L::kColumnRows,
          .column_panel_rows = Column<L, T>::kPanelRows,
          .column_width = Column<L, T>::kWidth,
          .stream_rows = L::kStreamRows,
          .stream_width = L::kStreamVectors * lanes,
          .dot_rows = L::kDotRows,
          .quant_width = kQuantPanels * lanes,
          .l2_scale = L::kL2Scale};
}

template <class L>
consteval Target make_target(Isa isa, Isa needs, const QuantRoutines* quant,
                             const ElementRoutines* elements) {
  return {.isa = isa,
          .needs = needs,
          .f32_geometry = make_geometry<L, float>(),
          .f64_geometry = make_geometry<L, double>(),
          .f32 = make_routines<L, float>(),
          .f64 = make_routines<L, double>(),
          .quant = quant,
          .elements = elements,
          .probe_fma = probe_fma<L>,
          .probe_read = probe_read<L>};
}

}  // namespace cliffless::cpu
