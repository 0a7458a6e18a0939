#pragma once

#include "routines.hpp"

namespace cliffless::blas {

/// Computes a call whose arguments are known to be right. 0 threads means the library's default.
void multiply(const Entry& entry, const Gemm& call, int threads);

/// The same matrix, from that many elements further on.
inline Stored advanced(Stored x, DType dtype, Index elements) {
  x.data = static_cast<const std::byte*>(x.data) + elements * size_of(dtype);
  return x;
}

}  // namespace cliffless::blas
