#include "gpu/families.hpp"

#include "gpu/cuda/families.hpp"

namespace cliffless::gpu {

std::span<const Family* const> families_of(Device::Kind kind) {
  static constexpr std::array kOpenCl = {&kTiles,     &kRegisters, &kDirect,    &kDot,
                                         &kQuantized, &kRuns,      &kTranspose, &kAlong,
                                         &kAcross,    &kPrefill,   &kDecode};
  static constexpr std::array kCuda = {
      &kTiles,         &kDirect,       &kDot,          &cuda::kWarps, &cuda::kTensorCores,
      &cuda::kLibrary, &cuda::kStaged, &cuda::kScaled, &kRuns,        &kTranspose,
      &kAlong,         &kAcross,       &cuda::kSplit,  &cuda::kCodes, &kPrefill,
      &kDecode};
  if (kind == Device::Kind::cuda) return kCuda;
  return kOpenCl;
}

}  // namespace cliffless::gpu
