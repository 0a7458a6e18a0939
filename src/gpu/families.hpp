// The devices' kernels. Each one's source, in kernels/, says what its parameters mean.
#pragma once

#include "gpu/family.hpp"

namespace cliffless::gpu {

/// large_products.cpp
extern const Family kTiles;
extern const Family kRegisters;
/// thin_products.cpp
extern const Family kDirect;
extern const Family kDot;
extern const Family kQuantized;
/// elements.cpp
extern const Family kRuns;
extern const Family kTranspose;
extern const Family kAlong;
extern const Family kAcross;
/// attention.cpp
extern const Family kPrefill;
extern const Family kDecode;

void attend(Stream& stream, const Family& family, Job job, const Values& values,
            const AttentionArguments& arguments);

std::span<const Family* const> families_of(Device::Kind kind);

/// C = beta·C, or the bias: a product with nothing to multiply.
void scale_output(Stream& stream, const ProductProblem& problem, const ProductArguments& arguments);

}  // namespace cliffless::gpu
