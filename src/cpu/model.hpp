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
  /// A block of A that is many chunks deep, in `blocked`, `resident` and `qint`; or 0 for none.
  Index deep;
};

/// How far micro-kernels prefetch ahead of each stream that they read, in bytes.
struct PrefetchDistances {
  Index dot;
  Index gemv;
  Index quantized;
  /// Or 0 to leave that to the hardware. The second is for stores past the caches.
  Index conversion;
  Index streamed_conversion;
  /// Whether what is needed that soon is best fetched into L1, and not into L2.
  bool into_l1;
};

struct Coefficients {
#define COEFFICIENT(name, unit) double name;
#include "cpu/coefficients.inc"
#undef COEFFICIENT
};

struct CpuModel {
  std::string_view name;
  /// The CPUs that it is for, as `cpu_identity` names them, with kernels of this many f32 lanes. It
  /// also serves others of its family and width, above all with its size of L2, and if `is_default`
  /// the rest of its vendor's.
  std::string_view vendor;
  std::string_view architecture;
  int lanes;
  bool is_default;
  Caches caches;
  BlockSizes blocks;
  PrefetchDistances prefetch;
  /// The stretches of a long row that a conversion takes in turns.
  int conversion_streams;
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
