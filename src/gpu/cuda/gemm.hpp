// A product through cuBLASLt, with full-precision operands and sums: never TF32, 3M, or a reduction
// in a narrower type.
#pragma once

#include "gpu/family.hpp"

namespace cliffless::gpu::cuda {

/// The distance between the columns of an operand that lies by columns, as BLAS takes it.
std::optional<Index> column_pitch(const Operand& x, Index rows, Index cols);

/// Why cuBLASLt cannot take the types or the strides, or null. The job is not swapped.
const char* gemm_unsupported(const Job& job);

/// Whether cuBLASLt can add the call's bias, if it has one.
bool gemm_takes_bias(const ProductProblem& problem, const ProductArguments& arguments);

double gemm_cycles(const Job& job, bool starts_aligned = true);

/// With the `choice`th of the algorithms that cuBLASLt offers, or its last. If it offers none or
/// refuses, this writes nothing and returns why.
[[nodiscard]] std::string gemm(Stream& any, const Job& job, const ProductArguments& arguments,
                               Index choice);

/// Why it would offer none for operands that start aligned, or nothing.
std::string gemm_failure(const Job& job, Index choice);

inline constexpr Parameter kChoiceParameter = {"choice", {0, 1, 2, 3}};

}  // namespace cliffless::gpu::cuda
