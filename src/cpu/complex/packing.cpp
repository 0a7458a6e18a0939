#include "cpu/complex/packing.hpp"

#include <array>

#include "core/copy_bytes.hpp"
#include "core/scalar.hpp"

namespace cliffless::cpu {
namespace {

template <class To, class From, bool kComplex>
void copy_as(const Matrix& from, Index rows, Index cols, const Matrix& to) {
  constexpr Index kParts = kComplex ? 2 : 1;
  const Index from_step = kParts * from.col_stride;
  const Index from_stride = kParts * from.row_stride;
  const Index to_step = 2 * to.col_stride;
  const Index to_stride = 2 * to.row_stride;
  const auto strip = [&](Index first, auto count) {
    const From* source = reinterpret_cast<const From*>(from.data) + first * from_step;
    To* target = reinterpret_cast<To*>(to.writable()) + first * to_step;
    for (Index i = 0; i < rows; ++i, source += from_stride, target += to_stride) {
      for (Index j = 0; j < count; ++j) {
        if constexpr (kComplex && std::is_same_v<To, From>) {
          copy_bytes(target + j * to_step, source + j * from_step, 2 * sizeof(To));
        } else {
          const auto z = read_as<std::array<From, kParts>>(source + j * from_step);
          write_as(target + j * to_step,
                   std::array{convert_scalar<To>(z[0]),
                              kComplex ? convert_scalar<To>(z.back()) : To{0}});
        }
      }
    }
  };
  // In strips, so that neither stride has to be the short one.
  Index first = 0;
  for (; first + 4 <= cols; first += 4) strip(first, std::integral_constant<Index, 4>{});
  for (; first + 2 <= cols; first += 2) strip(first, std::integral_constant<Index, 2>{});
  if (first < cols) strip(first, std::integral_constant<Index, 1>{});
}

template <class To>
void copy_to(const Matrix& from, Index rows, Index cols, const Matrix& to) {
  if (from.dtype == DType::c64) return copy_as<To, float, true>(from, rows, cols, to);
  if (from.dtype == DType::c128) return copy_as<To, double, true>(from, rows, cols, to);
  visit_real(from.dtype, [&]<class From>(From) { copy_as<To, From, false>(from, rows, cols, to); });
}

}  // namespace

void copy_complex(const Target& target, const Matrix& from, Index rows, Index cols,
                  const Matrix& to) {
  if (from.dtype == DType::c128 && to.dtype == DType::c128 && from.col_stride == 1 &&
      to.col_stride == 1) {
    return target.f64[DType::f64].widen(
        as_real(from).strided(), rows, 2 * cols,
        {reinterpret_cast<double*>(to.writable()), 2 * to.row_stride}, false);
  }
  if (from.dtype != DType::c64 || to.dtype != DType::c64)
    return (to.dtype == DType::c64 ? copy_to<float> : copy_to<double>)(from, rows, cols, to);
  // A c64 moves as the f64 that has its bits.
  const auto& wide = target.f64[DType::f64];
  if (to.col_stride == 1) {
    return wide.widen(from.strided(), rows, cols,
                      {reinterpret_cast<double*>(to.writable()), to.row_stride}, false);
  }
  wide.narrow(reinterpret_cast<const double*>(from.data), from.row_stride, rows, cols,
              {to.writable(), to.row_stride, to.col_stride});
}

}  // namespace cliffless::cpu
