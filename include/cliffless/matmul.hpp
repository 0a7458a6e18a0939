#pragma once

#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>
#include <complex>

namespace cliffless {

/// C = alpha·A·B + beta·C, with the shapes of np.matmul: leading axes are a batch and broadcast,
/// and an operand of rank 1 is a vector. The three types mix freely, but C is complex if A or B is.
/// Sums have f64's precision if any of them has, and otherwise f32's. beta = 0 never reads C, and
/// alpha = 0 never reads A or B. C may not share memory with A or B.
CLIFFLESS_API void matmul(const View& a, const View& b, const MutableView& c, double alpha,
                          double beta, const Options& options = {});

/// The same with factors that may be complex if C is.
CLIFFLESS_API void matmul(const View& a, const View& b, const MutableView& c,
                          std::complex<double> alpha, std::complex<double> beta,
                          const Options& options = {});

/// C = A·B.
inline void matmul(const View& a, const View& b, const MutableView& c,
                   const Options& options = {}) {
  matmul(a, b, c, 1.0, 0.0, options);
}

/// The shape of the product of operands with these shapes.
CLIFFLESS_API Dims matmul_shape(const Dims& a, const Dims& b);

/// The narrowest type that holds the values of both.
constexpr DType result_type(DType a, DType b) {
  if (a == b) return a;
  const bool wide = a == DType::f64 || b == DType::f64 || a == DType::c128 || b == DType::c128;
  if (is_complex(a) || is_complex(b)) return wide ? DType::c128 : DType::c64;
  return wide ? DType::f64 : DType::f32;
}

}  // namespace cliffless
