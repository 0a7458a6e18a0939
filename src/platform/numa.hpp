#pragma once

#include <set>

#include "core/front_ends.hpp"
#include "platform/buffer.hpp"

namespace cliffless {

/// Interleaves the pages of a buffer that all threads will read over the NUMA nodes of the allowed
/// CPUs, so that every node's memory serves them. Call it before the buffer is filled. It does
/// nothing on one node, to a buffer under 2 MB, under a memory policy such as numactl's, or where
/// the system refuses.
CLIFFLESS_FOR_FRONT_ENDS void spread_over_nodes(const Buffer& buffer);

/// The same over the given nodes, even one. Returns whether it did.
bool interleave(const Buffer& buffer, const std::set<int>& nodes);

}  // namespace cliffless
