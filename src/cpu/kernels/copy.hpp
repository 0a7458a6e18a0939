// Packing: the one place where storage types and strides become the kernels' own, and back.
#pragma once

#include "cpu/kernels/tile.hpp"
#include "cpu/target.hpp"

namespace cliffless::cpu {

/// Copies between the accumulators' type `T` and storage type `S`.
template <class L, class T, class S>
class Copy {
  using V = VectorOf<L, T>;
  using Reg = typename V::Reg;
  using Memory = Access<L, T>;
  static constexpr int kLanes = V::kLanes;

  /// Calls visit(first column, where its first row goes) for each vector of columns.
  template <class Visit>
  CLIFFLESS_INLINE static void for_each_vector(Index cols, const Packing<T>& to, Visit visit) {
    T* panel = to.data;
    for (Index j = 0, within = 0; j < cols; j += kLanes) {
      visit(j, panel + within);
      if ((within += kLanes) == to.width) {
        within = 0;
        panel += to.panel_stride;
      }
    }
  }

  /// Transposes at most kLanes x kLanes elements: `lines` lines of `length` are read, and
  /// `length` lines of `width` are written.
  template <class From, class To>
  CLIFFLESS_INLINE static void transpose_square(const From* from, Index from_stride, Index lines,
                                                Index length, To* to, Index to_stride,
                                                Index width) {
    const auto copy = [&](auto all_lines, auto whole) CLIFFLESS_LAMBDA {
      Reg square[kLanes];
      CLIFFLESS_UNROLL
      for (int i = 0; i < kLanes; ++i, from = opaque(from + from_stride)) {
        square[i] = !all_lines && i >= lines ? V::splat(0)
                    : whole                  ? Memory::load(from)
                                             : Memory::load_up_to(from, length);
      }
      V::transpose(square);
      CLIFFLESS_UNROLL
      for (int i = 0; i < kLanes; ++i, to = opaque(to + to_stride)) {
        if (whole || i < length) Memory::store_up_to(to, square[i], whole ? kLanes : width);
      }
    };
    if (length < kLanes || width < kLanes) return copy(std::false_type{}, std::false_type{});
    lines < kLanes ? copy(std::false_type{}, std::true_type{})
                   : copy(std::true_type{}, std::true_type{});
  }

  /// The last square of a side overlaps the one before it, so that it is whole too.
  CLIFFLESS_INLINE static Index square_at(Index at, Index side) {
    return greater(lesser(at, side - kLanes), 0);
  }

  /// Several rows move along together: memory then sees several streams, and each panel gets a
  /// run of whole lines.
  template <int kVectors>
  static void widen_rows(const S* from, Index stride, Index rows, Index cols, const Packing<T>& to,
                         bool pad) {
    constexpr Index kWidth = Index{kVectors} * kLanes;
    const Index row_stride = to.row_stride;
    const Index panel_stride = to.width == 0 ? kWidth : to.panel_stride;
    for (Index first = 0; first < rows; first += 8) {
      const Index count = lesser(rows - first, 8);
      T* panel = to.data + first * row_stride;
      Index j = 0;
      for (; j + kWidth <= cols; j += kWidth, panel += panel_stride) {
        const S* source = from + first * stride + j;
        T* target = panel;
        for (Index i = 0; i < count; ++i, source += stride, target += row_stride) {
          CLIFFLESS_UNROLL
          for (int v = 0; v < kWidth; v += kLanes) V::store(target + v, Memory::load(source + v));
        }
      }
      for (; j < cols; j += kLanes, panel += kLanes) {
        const auto each_row = [&](auto copy) CLIFFLESS_LAMBDA {
          const S* source = from + first * stride + j;
          T* target = panel;
          for (Index i = 0; i < count; ++i, source += stride, target += row_stride)
            copy(source, target);
        };
        // A short vector reaches back into the one before it, if they share a panel.
        if (const Index back = greater(j + kLanes - cols, 0);
            back == 0 || j % kWidth != 0 || (j > 0 && to.width == 0)) {
          each_row([&](const S* source, T* target) CLIFFLESS_LAMBDA {
            if (pad && back > 0) V::store(target, V::splat(0));
            V::store(target - back, Memory::load(source - back));
          });
        } else {
          each_row([&](const S* source, T* target) CLIFFLESS_LAMBDA {
            Memory::store_up_to(target, Memory::load_first(source, static_cast<int>(cols - j)),
                                pad ? kLanes : cols - j);
          });
        }
      }
    }
  }

  static void widen_columns(const S* from, Index stride, Index rows, Index cols,
                            const Packing<T>& to, bool pad) {
    const Index row_stride = to.row_stride;
    for_each_vector(cols, to, [&](Index j, T* target) CLIFFLESS_LAMBDA {
      for (Index at = 0; at < rows; at += kLanes) {
        const Index i = square_at(at, rows);
        transpose_square(from + j * stride + i, stride, cols - j, rows - i, target + i * row_stride,
                         row_stride, pad ? kLanes : cols - j);
      }
    });
  }

  static void widen_scattered(Strided<const void> from, Index rows, Index cols, Packing<T> to,
                              bool pad) {
    // In squares, so that neither stride has to be the short one.
    constexpr Index kSide = 32;
    for (Index first = 0; first < rows; first += kSide) {
      for_each_vector(cols, to, [&](Index j, T* column) CLIFFLESS_LAMBDA {
        const Index count = lesser(cols - j, kLanes);
        for (Index i = first; i < lesser(rows, first + kSide); ++i) {
          const S* source =
              static_cast<const S*>(from.data) + i * from.row_stride + j * from.col_stride;
          T* target = column + i * to.row_stride;
          if (pad) V::store(target, V::splat(0));
          for (Index s = 0; s < count; ++s) {
            write_as(target + s, convert_scalar<T>(read_as<S>(source + s * from.col_stride)));
          }
        }
      });
    }
  }

 public:
  static void widen(const Strided<const void>& from, Index rows, Index cols, const Packing<T>& to,
                    bool pad) {
    const auto* source = static_cast<const S*>(from.data);
    if (from.col_stride == 1) {
      return with_constant<4>(to.width == 0 ? 4 : to.width / kLanes, [&](auto n) CLIFFLESS_LAMBDA {
        widen_rows<n>(source, from.row_stride, rows, cols, to, pad);
      });
    }
    if (from.row_stride == 1 && rows > 1) {
      return widen_columns(source, from.col_stride, rows, cols, to, pad);
    }
    widen_scattered(from, rows, cols, to, pad);
  }

  static void narrow(const T* from, Index stride, Index rows, Index cols, Strided<void> to) {
    auto* target = static_cast<S*>(to.data);
    if (to.col_stride == 1 && cols > 1) {
      for (Index i = 0; i < rows; ++i, from += stride, target += to.row_stride) {
        for (Index at = 0; at < cols; at += kLanes) {
          const Index j = square_at(at, cols);
          Memory::store_up_to(target + j, Memory::load_up_to(from + j, cols), cols);
        }
      }
    } else if (to.row_stride == 1 && rows > 1) {
      constexpr Index kRun = 64;  // Rows that make whole lines of each column.
      for (Index first = 0; first < rows; first += kRun) {
        for (Index across = 0; across < cols; across += kLanes) {
          for (Index down = first; down < lesser(rows, first + kRun); down += kLanes) {
            const Index i = square_at(down, rows);
            const Index j = square_at(across, cols);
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

/// Target::widen_pairs.
template <class L>
void widen_pairs(const void* from, Index width, Index depth, Index cols, float* to, Index stride) {
  using V = typename L::F32;
  const auto* words = static_cast<const Paired*>(from);
  for (Index k = 0; k < depth; k += 2, words += 2 * width, to += 2 * stride) {
    for (Index j = 0; j < cols; j += V::kLanes) {
      V::store(to + j, load_paired<V>(words + 2 * j, false));
      if (k + 1 < depth) V::store(to + stride + j, load_paired<V>(words + 2 * j, true));
    }
  }
}

}  // namespace cliffless::cpu
