#pragma once

namespace cliffless {

/// There are no kernels for AMX, so on a CPU that has it the drop-in and the plug-ins leave bf16
/// and integer products to their host, unless the instruction set is capped.
bool defers_to_amx();

}  // namespace cliffless
