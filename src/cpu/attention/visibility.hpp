// Which keys the rows of a tile see. Most masks, whether given or implied, show each row one
// stretch of keys and add nothing to it. Finding that stretch is all that they then cost.
#pragma once

#include <span>

#include "cpu/attention/group.hpp"

namespace cliffless::cpu {

/// A row sees no key outside the range. If `plain`, it sees all within, and the mask adds nothing.
struct RowSpan {
  Range keys;
  bool plain;
  const std::byte* mask;
};

/// What some rows see of one block.
struct Sight {
  /// What any of them sees.
  Range keys;
  /// Whether each sees all of those, and nothing is added.
  bool whole = true;
  /// Whether the mask has to be read for each score.
  bool biased = false;
};

/// The greatest value of a mask, in f32, that hides a key.
float hiding_value(DType mask);

class Visibility {
 public:
  /// `spans` has room for a tile's rows.
  Visibility(const AttentionProblem& problem, RowSpan* spans) : p_(problem), spans_(spans) {}

  /// Turns to these rows of a group, among these keys. It returns what any of them may see.
  Range look(const Group& group, Range rows, Range keys);

  /// Rows count from the tile's first. Each one's keys go to `first` and `end`, counted from
  /// `origin`, unless they all see the same.
  Sight within(Range rows, Range block, Index origin, float* first, float* end) const;

  bool sees(Index row, Index key) const;

 private:
  RowSpan scan(const std::byte* mask, Range keys) const;

  const AttentionProblem& p_;
  RowSpan* spans_;
  /// What `look` last did, which the next group often shares.
  const std::byte* mask_ = nullptr;
  Range rows_;
  Range keys_;
  Range any_;
  /// What all the rows see plainly.
  Range common_;
};

}  // namespace cliffless::cpu
