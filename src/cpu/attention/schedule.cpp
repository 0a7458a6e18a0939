#include "cpu/attention/schedule.hpp"

#include "cpu/attention/query_tile.hpp"
#include "platform/parallel.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

/// For the sums of segments. It bounds the scratch memory, whatever the context's length.
constexpr Index kWaveBytes = Index{2} << 20;

class Tasks {
 public:
  Tasks(const AttentionSchedule& schedule, const AttentionArguments& arguments,
        const Context& context, int threads, bool prefetch_into_l1)
      : s_(schedule),
        layout_(schedule.layout),
        arguments_(arguments),
        context_(context),
        threads_(threads),
        prefetch_into_l1_(prefetch_into_l1) {}

  void run_whole() const {
    // Later queries see more keys, so they go first, and tasks are claimed in order.
    const auto share = layout_.p.causal && s_.tiles > 1 ? parallel_for : parallel_stretches;
    share(context_, s_.tasks(), threads_, [&](Index task) {
      for_each_group(s_.tiles - 1 - task / s_.shares, task % s_.shares, {0, layout_.p.keys},
                     [](QueryTile& tile, Index /*group*/, Range segments) {
                       tile.attend_and_finish(segments);
                     });
    });
  }

  void run_split() const {
    const Index wave = s_.wave();
    const Index count = s_.tiles * s_.groups;
    const Scratch sums(Scratch::Use::call,
                       count * (wave + 1) * layout_.running_size() * Index{sizeof(float)});
    // Slot 0 has the total.
    const auto running = [&](Index tile, Index group, Index slot) {
      return layout_.running_at(reinterpret_cast<float*>(sums.data()) +
                                (slot * count + tile * s_.groups + group) * layout_.running_size());
    };
    for (Index first = s_.segments.first; first < s_.segments.end; first += wave) {
      const Range taken = s_.segments.within({first, first + wave});
      const Index each = s_.tiles * s_.shares;
      parallel_stretches(
          context_, each * ceil_div(taken.size(), s_.split), threads_, [&](Index task) {
            const Index tile = task % each / s_.shares;
            const Index begin = first + task / each * s_.split;
            const Range own = taken.within({begin, begin + s_.split});
            const Range keys{own.first * kKeySegment,
                             lesser(own.end * kKeySegment, layout_.p.keys)};
            const auto attend = [&](QueryTile& queries, Index group, Index segment, bool starts) {
              const Running sums_of_segment = running(tile, group, 1 + segment - first);
              if (starts) clear(layout_, sums_of_segment, s_.rows_of(tile).size());
              queries.attend(segment, sums_of_segment);
            };
            if (s_.abreast() > 1) return for_each_block(tile, task % s_.shares, keys, attend);
            for_each_group(tile, task % s_.shares, keys,
                           [&](QueryTile& queries, Index group, Range /*seen*/) {
                             for (Index segment = own.first; segment < own.end; ++segment)
                               attend(queries, group, segment, true);
                           });
          });
      constexpr Index kWorthSharing = 16 << 10;
      const bool shares = count * taken.size() * s_.tm * layout_.value_depth > kWorthSharing;
      parallel_stretches(context_, count, shares ? threads_ : 1, [&](Index index) {
        const Index tile = index / s_.groups;
        const Index group = index % s_.groups;
        const Range rows = s_.rows_of(tile);
        const Running total = running(tile, group, 0);
        if (first == s_.segments.first) clear(layout_, total, rows.size());
        for (Index slot = 1; slot <= taken.size(); ++slot)
          layout_.routines.merge(total, running(tile, group, slot), rows.size(),
                                 layout_.value_depth);
        if (taken.end == s_.segments.end)
          finish(layout_, arguments_, Group(layout_.p, arguments_, group), rows, total);
      });
    }
  }

 private:
  /// Calls visit(tile, group, its segments) once the tile has started on each group of a share.
  template <class Visit>
  void for_each_group(Index tile, Index share, Range keys, Visit visit) const {
    const Scratch scratch(Scratch::Use::task, QueryTile::bytes(layout_));
    QueryTile queries(layout_, arguments_, prefetch_into_l1_, scratch.data());
    const Index first = share * s_.tg;
    NextTile next{Group(layout_.p, arguments_, first), 0};
    for (Index index = first; index < lesser(first + s_.tg, s_.groups); ++index) {
      const Group group = next.group;
      const bool wraps = index + 1 == s_.groups;
      next = {Group(layout_.p, arguments_, wraps ? 0 : index + 1),
              wraps && s_.split > 0 ? keys.size() : 0};
      visit(queries, index,
            queries.start(group, s_.rows_of(tile), keys, wraps && s_.split == 0 ? nullptr : &next));
    }
  }

  /// Interleaved groups take each block in turn, so that memory is read in order. Each fetches a
  /// part of the next block for all. It calls visit(tile, group, segment, whether that starts).
  template <class Visit>
  void for_each_block(Index tile, Index share, Range keys, Visit visit) const {
    const Scratch scratch(Scratch::Use::task, QueryTile::bytes(layout_));
    QueryTile queries(layout_, arguments_, prefetch_into_l1_, scratch.data());
    const AttentionProblem& p = layout_.p;
    const Index end = lesser((share + 1) * s_.tg, s_.groups);
    for (Index first = share * s_.tg; first < end;) {
      const Index count = lesser(end - first, p.groups - first % p.groups);
      NextTile next{Group(p, arguments_, first), kKeyBlock, count};
      const Index part = ceil_div(kKeyBlock, count);
      for (Index origin = keys.first; origin < keys.end; origin += kKeyBlock) {
        const Range after{origin + kKeyBlock, lesser(origin + 2 * kKeyBlock, p.keys)};
        for (Index i = 0; i < count; ++i) {
          const Group group(p, arguments_, first + i);
          next.keys = after.within({after.first + i * part, after.first + (i + 1) * part});
          queries.start(group, s_.rows_of(tile), keys.within({origin, after.first}), &next);
          visit(queries, first + i, origin / kKeySegment, origin % kKeySegment == 0);
        }
      }
      first += count;
    }
  }

  const AttentionSchedule& s_;
  const AttentionLayout& layout_;
  const AttentionArguments& arguments_;
  const Context& context_;
  int threads_;
  bool prefetch_into_l1_;
};

}  // namespace

AttentionSchedule::AttentionSchedule(const AttentionLayout& of, Index tile_rows, Index task_groups,
                                     Index task_segments)
    : layout(of),
      tm(tile_rows),
      tg(task_groups),
      split(of.p.keys > 0 ? task_segments : 0),
      groups(of.p.all_groups()),
      tiles(ceil_div(of.p.rows(), tm)),
      shares(ceil_div(groups, tg)),
      segments{of.p.first_key(0) / kKeySegment, ceil_div(of.p.keys, kKeySegment)} {}

Index AttentionSchedule::wave() const {
  const Index room = kWaveBytes / Index{sizeof(float)} / layout.running_size() / tiles / groups - 1;
  return std::clamp<Index>(room, 0, segments.size());
}

void AttentionSchedule::run(const AttentionArguments& arguments, const Context& context,
                            int threads, bool prefetch_into_l1) const {
  const Tasks all(*this, arguments, context, threads, prefetch_into_l1);
  split > 0 ? all.run_split() : all.run_whole();
}

}  // namespace cliffless::cpu
