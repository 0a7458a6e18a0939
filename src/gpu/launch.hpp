// From a family's plan and a call's arguments to a program and its launches.
#pragma once

#include <bit>

#include "gpu/family.hpp"

namespace cliffless::gpu {

inline Index groups_of(const ProductProblem& p, const Shape& shape) {
  return p.batch_count() * ceil_div(p.m, shape.tile_m) * ceil_div(p.n, shape.tile_n) * shape.splits;
}

/// For a family with a source.
void launch_exactly(Stream& stream, const Family& family, Job job, const Values& values,
                    const ProductArguments& arguments);

/// Calls `run` on the plan. If the device refuses its groups as too large, it calls it again on the
/// usual plan for smaller ones.
void with_fitting_plan(Stream& stream, const Family& family, const Job& job, const Values& values,
                       FunctionRef<void(const Job&, const Values&)> run);

/// For any family, with a plan that fits.
void launch(Stream& stream, const Family& family, const Job& job, const Values& values,
            const ProductArguments& arguments);

inline void launch_usual(Stream& stream, const Family& family, const Job& job,
                         const ProductArguments& arguments) {
  launch(stream, family, job, family.usual(job), arguments);
}

/// Sets what kernels/experts.cl reads.
void choose_experts(Job& job, const ExpertChoice& experts);

/// Of CUDA's memory, whose handles are pointers.
inline Index address_of(const void* memory, Index offset) {
  return std::bit_cast<Index>(memory) + offset;
}

/// The bytes to an operand's matrix for the `index`th of the batch.
Index batch_offset(const ProductProblem& p, const Operand& x, Index index);

/// As Call holds it.
Index bits_of(double value, Index real_bytes);

}  // namespace cliffless::gpu
