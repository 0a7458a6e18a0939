// The kernels that only CUDA has.
#pragma once

#include "gpu/family.hpp"

namespace cliffless::gpu::cuda {

/// warp_products.cpp
extern const Family kWarps;
extern const Family kTensorCores;
/// gemm.cpp
extern const Family kLibrary;
/// staged_products.cpp
extern const Family kStaged;
extern const Family kScaled;
extern const Family kSplit;
/// Of kStaged's usual plan, for operands at these addresses.
double staged_cycles(const Job& job, const ProductArguments& arguments);
/// code_products.cpp
extern const Family kCodes;

/// How many bf16 numbers it takes to add up to one of this type.
inline Index planes_of(DType dtype) {
  return dtype == DType::f32 ? 3 : dtype == DType::f16 ? 2 : 1;
}

inline bool is_16_bits(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// Whether the device has instructions that multiply matrices of the type, however slow.
inline bool multiplies(const DeviceInfo& device, DType dtype) {
  return dtype == DType::f16 || (dtype == DType::bf16 && device.cuda.capability >= 80);
}

/// The 16-bit type in which tensor cores may take a product, if there is one: that of both its
/// operands, or when relaxed one to which activations and quantized weights are rounded.
std::optional<DType> narrow_type(const Job& job);

}  // namespace cliffless::gpu::cuda
