// What one vector layer gives the drivers: packing, epilogues, and the micro-kernels on its FMAs.
#pragma once

#include "cpu/micro_kernel.hpp"

namespace cliffless::cpu {

/// `T` is the accumulators' type.
template <class T>
struct DenseRoutines {
  /// Writes rows x cols of a sum by rows, or adds them to what is there. It may write on to the
  /// end of a row's last vector.
  using SumOperands = void (*)(const OperandSum<T>& sum, Index rows, Index cols, T* to,
                               Index stride, bool add);

  /// The routines that read or write one storage type. Those that a target lacks are null.
  struct ForType {
    /// Copies to `T`. It pads each row with zeros to whole vectors if `pad` is set.
    void (*widen)(const Strided<const void>& from, Index rows, Index cols, const Packing<T>& to,
                  bool pad);
    /// Rounds a row-major matrix of `T`.
    void (*narrow)(const T* from, Index stride, Index rows, Index cols, Strided<void> to);
    SumOperands sum_operands;
  };

  GemmKernel<T> gemm;
  GemmKernel<T> complex_gemm;
  PackedGemmKernel<T> packed_gemm;
  PackedGemmKernel<T> complex_packed_gemm;
  StrassenKernel<T> strassen;
  GemvKernel<T> gemv;
  DotKernel<T> dot;

  ForType for_type[kRealTypes];
  /// Applies `chunks` consecutive matrices of sums, each rows x cols and `chunk_stride` apart.
  void (*add_chunks)(const T* sums, Index stride, Index chunk_stride, Index chunks, Index rows,
                     Index cols, const Epilogue<T>& c);

  // These take complex numbers as pairs of `T`. Columns and strides count real numbers.

  SumOperands sum_complex_operands;
  /// Applies `rows` rows of C from twice as many of sums, which are padded to whole vectors.
  void (*merge)(const T* sums, Index stride, Index rows, Index cols, const Merge<T>& how,
                const Epilogue<T>& c);
  /// Expands each of `rows` even rows into itself and the one after, on to the end of its last
  /// vector.
  void (*expand)(T* x, Index stride, Index rows, Index cols, const Expansion<T>& how);
  void (*scale)(T* x, Index stride, Index rows, Index cols, Factor<T> factor);

  CLIFFLESS_INLINE const ForType& operator[](DType real) const {
    return for_type[static_cast<int>(real)];
  }
};

struct QuantRoutines;
struct ElementRoutines;
struct AttentionRoutines;

struct Target {
  DenseRoutines<float> f32;
  DenseRoutines<double> f64;
  /// Widens `depth` terms of `cols` columns, in whole vectors, from one panel of `pairs`.
  void (*widen_pairs)(const void* from, Index width, Index depth, Index cols, float* to,
                      Index stride);
  const QuantRoutines* quant;
  const ElementRoutines* elements;
  const AttentionRoutines* attention;
  /// See kernels/probes.hpp.
  float (*probe_read)(const float* data, Index bytes);

  template <class T>
  CLIFFLESS_INLINE const DenseRoutines<T>& routines() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return f32;
    } else {
      return f64;
    }
  }

  /// The register tiles for accumulators of any type.
  CLIFFLESS_INLINE const MicroKernel& gemm(DType accumulator) const {
    if (accumulator == DType::f64 || accumulator == DType::c128)
      return accumulator == DType::f64 ? f64.gemm : f64.complex_gemm;
    return accumulator == DType::c64 ? f32.complex_gemm : f32.gemm;
  }

  /// Of f32 in a vector.
  CLIFFLESS_INLINE int lanes() const { return f32.gemm.lanes; }

  /// What `pack` makes of weights, which every micro-kernel that goes with the target reads.
  CLIFFLESS_INLINE Layout weights_layout(DType weights) const {
    if (weights >= DType::q4_0) return {Layout::Kind::blocks, lanes()};
    return {weights == DType::bf16 ? Layout::Kind::pairs : Layout::Kind::panels, f32.gemm.nr};
  }
};

extern const AttentionRoutines kScalarAttention, kNeonAttention, kAvx2Attention, kAvx512Attention;

extern const Target kScalarTarget;
extern const Target kNeonTarget;
extern const Target kAvx2Target;
extern const Target kAvx512Target;

}  // namespace cliffless::cpu
