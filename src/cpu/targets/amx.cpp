// The micro-kernel on `tdpbf16ps`, for products and attention.
#include "cpu/simd/amx.hpp"

#include "cpu/kernels/decode_pairs.hpp"
#include "cpu/kernels/make_record.hpp"
#include "cpu/kernels/matrix_gemm.hpp"
#include "cpu/kernels/matrix_softmax.hpp"

namespace cliffless::cpu {

extern const PairPacking kAvx512Bf16Packing;

namespace {

consteval MatrixKernel make_matrix_kernel() {
  using Gemm = MatrixGemm<amx::Layer, amx::Elements, amx::Tiles>;
  using Softmax = SquareSoftmax<amx::Elements>;
  MatrixKernel kernel{
      {.role = MicroKernel::Role::matrix,
       .features = kCompiledFeatures,
       .a_type = DType::bf16,
       .b_type = DType::bf16,
       .accumulator = DType::f32,
       .lanes = kMatrixTile,
       .mr = kMatrixSquare,
       .nr = kMatrixSquare,
       .kr = kMatrixStep,
       .a_layout = {Layout::Kind::pairs},
       .b_layout = {Layout::Kind::pairs, kMatrixSquare},
       .order = "matrix",
       .instruction = {kMatrixTile * kMatrixTile * kMatrixStep / Gemm::kProbedShare, Gemm::probe},
       .pair_packing = &kAvx512Bf16Packing},
      Gemm::request,
      Gemm::begin,
      Gemm::end,
      Gemm::multiply,
      Gemm::multiply_widened,
      {},
      {Softmax::adjust, Softmax::exponentiate}};
  formats::for_each_format(
      [&]<class F>(F) { kernel.decode[F::kType] = decode_pairs<amx::Layer, F>; });
  return kernel;
}

}  // namespace

extern constinit const MatrixKernel kAmxGemm = make_matrix_kernel();

}  // namespace cliffless::cpu
