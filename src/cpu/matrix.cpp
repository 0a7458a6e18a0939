#include "cpu/matrix.hpp"

#include <cstring>

namespace cliffless::cpu {
namespace {

template <Index kSize>
void copy_strided(const Matrix& from, Index rows, Index cols, const Matrix& to) {
  for (Index i = 0; i < rows; ++i) {
    const std::byte* source = from.from(i, 0).data;
    std::byte* target = to.from(i, 0).writable();
    for (Index j = 0; j < cols; ++j)
      std::memcpy(target + j * to.col_stride * kSize, source + j * from.col_stride * kSize, kSize);
  }
}

}  // namespace

void copy(const Matrix& from, Index rows, Index cols, const Matrix& to) {
  const Index size = from.element_size();
  if (from.col_stride == 1 && to.col_stride == 1) {
    for (Index i = 0; i < rows; ++i)
      std::memcpy(to.from(i, 0).writable(), from.from(i, 0).data, cols * size);
    return;
  }
  (size == 2   ? copy_strided<2>
   : size == 4 ? copy_strided<4>
   : size == 8 ? copy_strided<8>
               : copy_strided<16>)(from, rows, cols, to);
}

}  // namespace cliffless::cpu
