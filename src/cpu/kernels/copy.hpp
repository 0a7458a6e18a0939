// Packing: the one place where storage types and strides become the kernels' own, and back.
#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

/// Copies between sums' type `T` and storage type `S`.
template <class L, class T, class S>
class Copy {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  using Memory = Access<L, T>;
  static constexpr int kLanes = V::kLanes;
  static constexpr Index kPanelWidth = Index{L::kTileVectors} * kLanes;

  CLIFFLESS_INLINE static T* at(const Panels<T>& to, Index row, Index col) {
    const auto column = static_cast<std::uint64_t>(col);
    return to.data + static_cast<Index>(column / kPanelWidth) * to.panel_stride +
           row * to.row_stride + column % kPanelWidth;
  }

  /// Transposes at most kLanes x kLanes elements: `lines` lines of `length` are read, and
  /// `length` lines of `width` are written.
  template <class From, class To>
  CLIFFLESS_INLINE static void transpose_square(const From* from, Index from_stride, Index lines,
                                                Index length, To* to, Index to_stride,
                                                Index width) {
    const auto copy = [&](auto whole) CLIFFLESS_LAMBDA {
      Reg square[kLanes];
      CLIFFLESS_UNROLL
      for (int i = 0; i < kLanes; ++i, from = opaque(from + from_stride)) {
        square[i] = whole       ? Memory::load(from)
                    : i < lines ? Memory::load_up_to(from, length)
                                : V::splat(0);
      }
      V::transpose(square);
      CLIFFLESS_UNROLL
      for (int i = 0; i < kLanes; ++i, to = opaque(to + to_stride)) {
        if (whole || i < length) Memory::store_up_to(to, square[i], whole ? kLanes : width);
      }
    };
    if (lines >= kLanes && length >= kLanes) {
      copy(std::true_type{});
    } else {
      copy(std::false_type{});
    }
  }

  /// Several rows move along together: memory then sees several streams, and each panel gets a
  /// run of whole lines.
  static void widen_rows(const S* from, Index stride, Index rows, Index cols, Panels<T> to,
                         bool pad) {
    const Index whole = cols / kPanelWidth * kPanelWidth;
    for (Index first = 0; first < rows; first += 8) {
      const Index count = lesser(rows - first, 8);
      for (Index j = 0; j < whole; j += kPanelWidth) {
        const S* source = from + first * stride + j;
        T* target = at(to, first, j);
        for (Index i = 0; i < count; ++i, source += stride, target += to.row_stride) {
          CLIFFLESS_UNROLL
          for (int v = 0; v < kPanelWidth; v += kLanes) V::store(target + v, Memory::load(source + v));
        }
      }
      for (Index j = whole; j < cols; j += kLanes) {
        const S* source = from + first * stride + j;
        T* target = at(to, first, j);
        for (Index i = 0; i < count; ++i, source += stride, target += to.row_stride) {
          Memory::store_up_to(target, Memory::load_up_to(source, cols - j), pad ? kLanes : cols - j);
        }
      }
    }
  }

  static void widen_columns(const S* from, Index stride, Index rows, Index cols, Panels<T> to,
                            bool pad) {
    for (Index j = 0; j < cols; j += kLanes) {
      for (Index i = 0; i < rows; i += kLanes) {
        transpose_square(from + j * stride + i, stride, cols - j, rows - i, at(to, i, j),
                         to.row_stride, pad ? kLanes : cols - j);
      }
    }
  }

  static void widen_scattered(Strided<const void> from, Index rows, Index cols, Panels<T> to,
                              bool pad) {
    // In squares, so that neither stride has to be the short one.
    constexpr Index kSide = 32;
    for (Index first = 0; first < rows; first += kSide) {
      for (Index j = 0; j < cols; j += kLanes) {
        const Index count = lesser(cols - j, kLanes);
        for (Index i = first; i < lesser(rows, first + kSide); ++i) {
          const S* source =
              static_cast<const S*>(from.data) + i * from.row_stride + j * from.col_stride;
          T* target = at(to, i, j);
          if (pad) V::store(target, V::splat(0));
          for (Index s = 0; s < count; ++s) {
            write_as(target + s, convert_scalar<T>(read_as<S>(source + s * from.col_stride)));
          }
        }
      }
    }
  }

 public:
  static void widen(Strided<const void> from, Index rows, Index cols, Panels<T> to, bool pad) {
    const auto* source = static_cast<const S*>(from.data);
    if (from.col_stride == 1) return widen_rows(source, from.row_stride, rows, cols, to, pad);
    if (from.row_stride == 1 && rows > 1) {
      return widen_columns(source, from.col_stride, rows, cols, to, pad);
    }
    widen_scattered(from, rows, cols, to, pad);
  }

  static void narrow(const T* from, Index stride, Index rows, Index cols, Strided<void> to) {
    auto* target = static_cast<S*>(to.data);
    if (to.col_stride == 1 && cols > 1) {
      for (Index i = 0; i < rows; ++i, from += stride, target += to.row_stride) {
        for (Index j = 0; j < cols; j += kLanes) {
          Memory::store_up_to(target + j, Memory::load_up_to(from + j, cols - j), cols - j);
        }
      }
    } else if (to.row_stride == 1 && rows > 1) {
      constexpr Index kRun = 64;  // Rows that make whole lines of each column.
      for (Index first = 0; first < rows; first += kRun) {
        for (Index j = 0; j < cols; j += kLanes) {
          for (Index i = first; i < lesser(rows, first + kRun); i += kLanes) {
            transpose_square(from + i * stride + j, stride, rows - i, cols - j,
                             target + j * to.col_stride + i, to.col_stride, rows - i);
          }
        }
      }
    } else {
      for (Index i = 0; i < rows; ++i, from += stride, target += to.row_stride) {
        for (Index j = 0; j < cols; ++j) {
          write_as(target + j * to.col_stride, convert_scalar<S>(from[j]));
        }
      }
    }
  }
};

}  // namespace cliffless::cpu
