// What measuring needs of each operation: a call through the public API, and a reference.
#pragma once

#include <cliffless/linear.hpp>
#include <optional>
#include <string>

#include "core/problem.hpp"
#include "measure/reference.hpp"

namespace cliffless {

/// The W of `linear`, from its B.
View weights_in(const View& b);

/// On the problem's `views`, with data. `packed` stands for the second input if that is packed.
void call_operation(const Problem& problem, const OperandViews& views, const PackedMatrix* packed,
                    const Options& options);

/// Describes an element that such a call got wrong, if it finds one among about `most_terms` terms.
std::optional<std::string> find_error(const Problem& problem, const OperandViews& views,
                                      Shortcuts shortcuts, Index most_terms);

}  // namespace cliffless
