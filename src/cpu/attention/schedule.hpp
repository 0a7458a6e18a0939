// Cuts attention into tasks.
#pragma once

#include "core/kernel.hpp"
#include "cpu/attention/layout.hpp"

namespace cliffless::cpu {

struct AttentionSchedule {
  /// A task takes a tile of `tile_rows` in each of `task_groups` groups. If `task_segments` is not
  /// 0, it takes only that many segments, whose sums are merged afterwards.
  AttentionSchedule(const AttentionLayout& of, Index tile_rows, Index task_groups,
                    Index task_segments);

  Range rows_of(Index tile) const { return {tile * tm, lesser((tile + 1) * tm, layout.p.rows())}; }
  /// The segments whose sums are held at once, or 0 if there is no room for any.
  Index wave() const;
  /// The groups whose rows a task reads together.
  Index abreast() const {
    return split > 0 && !layout.prefill && layout.matrix == nullptr && layout.interleaves()
               ? lesser(tg, layout.p.groups)
               : 1;
  }
  /// In all the waves.
  Index tasks() const {
    return tiles * shares * (split > 0 ? ceil_div(segments.size(), split) : 1);
  }

  void run(const AttentionArguments& arguments, const Context& context, int threads,
           bool prefetch_into_l1) const;

  const AttentionLayout& layout;
  Index tm;
  Index tg;
  Index split;
  Index groups;
  Index tiles;
  /// Tasks for each tile.
  Index shares;
  /// Those that a query may see.
  Range segments;
};

}  // namespace cliffless::cpu
