// All that the library knows of a CPU's speed. None of it can change a strict result, so it may
// differ on every machine, and be fitted again at any time: docs/cost-model.md says how.
#pragma once

#include <span>
#include <string_view>

#include "core/arithmetic.hpp"

namespace cliffless::cpu {

/// A core's data caches, in bytes.
struct Caches {
  Index l1;
  Index l2;
  Index l3;
};

/// What drivers keep in L2, in bytes.
struct BlockSizes {
  /// The block that is read again and again: of A, of activations, or of sums.
  Index resident;
  /// The block of B in `tiled`, and of A in Strassen's algorithm.
  Index large;
};

/// How far micro-kernels prefetch ahead of each stream that they read, in bytes.
struct PrefetchDistances {
  Index dot;
  Index gemv;
  Index quantized;
  Index conversion;
};

struct Coefficients {
#define COEFFICIENT(name, unit) double name;
#include "cpu/coefficients.inc"
#undef COEFFICIENT
};

struct CpuModel {
  std::string_view name;
  /// The CPUs that it is for, as `cpu_identity` names them, with kernels of this many f32 lanes. It
  /// also serves others of its vendor and width if `is_default`.
  std::string_view vendor;
  std::string_view architecture;
  int lanes;
  bool is_default;
  Caches caches;
  BlockSizes blocks;
  PrefetchDistances prefetch;
  double cycles_per_second;
  Coefficients cost;
};

/// Those in the folder `models`.
std::span<const CpuModel> cpu_models();

/// The nearest of them, with the caches that the system reports. It keeps its own sizes where the
/// system says 0.
CpuModel model_for(std::string_view vendor, std::string_view architecture, int lanes,
                   const Caches& reported);

/// For this CPU, with the widest kernels that the process may use.
const CpuModel& cpu_model();

}  // namespace cliffless::cpu
