#pragma once

#include "core/arithmetic.hpp"

namespace cliffless::cpu {

/// How a kernel prefetches a stream that it reads. The CPU's model decides both.
struct Prefetch {
  /// In bytes.
  Index distance = 0;
  /// Otherwise into L2.
  bool into_l1 = false;
};

}  // namespace cliffless::cpu
