// A group: the keys and values of one sequence that some heads share, and those heads' queries.
#pragma once

#include "core/attention_problem.hpp"
#include "cpu/matrix.hpp"

namespace cliffless::cpu {

/// From `first` to before `end`.
struct Range {
  Index first = 0;
  Index end = 0;

  Index size() const { return end - first; }
  bool empty() const { return end <= first; }
  Range within(Range other) const { return {greater(first, other.first), lesser(end, other.end)}; }
  /// The least that holds both. Empty ones do not count.
  Range joined(Range other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {lesser(first, other.first), greater(end, other.end)};
  }

  friend bool operator==(const Range&, const Range&) = default;
};

/// An operand with a row for each query of each head of a group. Rows count through the heads of
/// one query, and then on to the next query, so that neighbours see nearly the same keys.
struct HeadRows {
  Matrix first_head;
  Index head_stride;
  Index heads;

  const std::byte* row(Index query, Index head) const {
    return first_head.data +
           (query * first_head.row_stride + head * head_stride) * first_head.element_size();
  }

  /// Calls visit(matrix, count, first, step) for matrices whose rows are those of `rows` from its
  /// `first` on, in steps.
  template <class Visit>
  void for_each_matrix(Range rows, Visit visit) const {
    const auto at = [&](Index index, Index stride) {
      return Matrix{row(index / heads, index % heads), first_head.dtype, stride,
                    first_head.col_stride};
    };
    if (heads == 1) return visit(first_head.from(rows.first, 0), rows.size(), Index{0}, Index{1});
    if (rows.size() >= heads * heads) {
      for (Index i = 0; i < heads; ++i)
        visit(at(rows.first + i, first_head.row_stride), ceil_div(rows.size() - i, heads), i,
              heads);
      return;
    }
    for (Index index = rows.first; index < rows.end;) {
      const Index count = lesser(heads - index % heads, rows.end - index);
      visit(at(index, head_stride), count, index - rows.first, Index{1});
      index += count;
    }
  }
};

struct Group {
  /// `index` counts through the groups of the whole batch.
  Group(const AttentionProblem& p, const AttentionArguments& arguments, Index index);

  Index first_head;
  HeadRows q;
  Matrix k;
  Matrix v;
  HeadRows y;
  /// Its data is null if there is none.
  HeadRows mask{};
};

}  // namespace cliffless::cpu
