#pragma once

namespace cliffless {

/// What the drop-in and the plug-ins leave to their host: the products for which this CPU has
/// matrix instructions, AMX's or Arm's, which hosts use too. Setting CLIFFLESS_MAX_ISA asks for
/// ours.
struct Deference {
  bool bf16 = false;
  bool int8 = false;
};

Deference deference_to_host();

}  // namespace cliffless
