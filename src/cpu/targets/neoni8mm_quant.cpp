// Many rows take `smmla`. The few whose weights are decoded in registers keep to `sdot`.
#include "cpu/kernels/int8_mmla.hpp"
#include "cpu/kernels/make_int8.hpp"

namespace cliffless::cpu {
namespace {

consteval Int8Kernel make_kernel() {
  using L = neon::LayerWithI8mm;
  Int8Kernel kernel = make_int8<L>();
  kernel.kr = 8;
  kernel.instruction = {32, L::probe};
  kernel.pair_rows = pair_rounded_rows<L>;
  for_each_integer_format([&]<class F>(F) {
    constexpr int kZero = F::kHasMin ? 0 : F::kZero;
    using Kernel = Int8Mmla<L, F::kGroup, kZero, F::kHasMin, Int8For<L, F>>;
    kernel.formats[F::kType].multiply = Kernel::multiply;
  });
  return kernel;
}

}  // namespace

extern constinit const Int8Kernel kNeonI8mmInt8 = make_kernel();

}  // namespace cliffless::cpu
