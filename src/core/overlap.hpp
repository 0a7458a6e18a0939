// Which memory a view covers.
#pragma once

#include <cliffless/view.hpp>

namespace cliffless {

/// Whether two non-empty views have a byte in common. Exact for blocks and interleavings of one
/// array; where strides are so irregular that a bounded search cannot tell, it says yes.
bool may_overlap(const View& a, const View& b);

/// Whether two elements of a non-empty view are at one address, on the same terms.
bool may_overlap_itself(const View& view);

}  // namespace cliffless
