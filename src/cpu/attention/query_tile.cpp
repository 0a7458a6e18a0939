#include "cpu/attention/query_tile.hpp"

#include <cfloat>
#include <cmath>
#include <cstring>

#include "cpu/amx/packing.hpp"

namespace cliffless::cpu {
namespace {

constexpr int kF32 = cache_type(DType::f32);

ByteRows rows_at(const float* data, Index stride) {
  return {reinterpret_cast<const std::byte*>(data), stride * Index{sizeof(float)}};
}

}  // namespace

Index QueryTile::Buffers::place(const AttentionLayout& layout, std::byte* memory) {
  Index used = 0;
  const auto take = [&]<class T>(T*& buffer, Index count) {
    if (memory != nullptr) buffer = reinterpret_cast<T*>(memory + used);
    used += round_up(count * Index{sizeof(T)}, kCacheLine);
  };
  const Index panel = layout.routines.panel;
  take(scores, panel * kScoreRowStride);
  take(keys, kKeyBlock * layout.stride);
  take(values, kKeyBlock * layout.value_stride);
  take(queries,
       layout.prefill ? round_up(layout.rows, panel) * layout.depth : layout.rows * layout.stride);
  take(total, layout.running_size());
  take(part, layout.running_size());
  take(spans, layout.rows);
  take(lines, LineList::kCapacity);
  take(bias, panel * kScoreRowStride);
  take(bias_rows, panel * kScoreRowStride);
  take(clean_values, kKeyBlock * layout.value_stride);
  if (layout.matrix == nullptr) return used;
  take(packed_queries, round_up(layout.rows, kMatrixSquare) * band_stride(layout.depth));
  take(packed_keys, kKeySegment * padded_words(layout.depth));
  take(packed_values, kKeySegment / 2 * round_up(layout.value_depth, kMatrixSquare));
  take(score_squares, kMatrixSquare * kKeySegment);
  take(weights, kMatrixSquare * band_stride(kKeySegment));
  return used;
}

Index QueryTile::bytes(const AttentionLayout& layout) { return Buffers{}.place(layout, nullptr); }

QueryTile::QueryTile(const AttentionLayout& layout, const AttentionArguments& arguments,
                     bool prefetch_into_l1, std::byte* memory)
    : layout_(layout),
      p_(layout.p),
      arguments_(arguments),
      prefetch_into_l1_(prefetch_into_l1),
      precise_(p_.accuracy == Accuracy::strict && p_.y.dtype == DType::f32),
      scale_(static_cast<float>(p_.capped ? arguments.scale / arguments.softcap : arguments.scale)),
      buffers_([&] {
        Buffers buffers{};
        buffers.place(layout, memory);
        return buffers;
      }()),
      visibility_(p_, buffers_.spans) {
  std::ranges::fill(slopes_, 1.0F);
}

void QueryTile::widen(const Matrix& from, Index rows, Index cols, float* to, Index stride) const {
  if (is_quantized(from.dtype)) {
    return layout_.routines.dequantize[cache_type(from.dtype)](
        {from.data, bytes_of(from.dtype, from.row_stride)}, rows, cols, to, stride);
  }
  // The scalar target packs with narrower vectors than it attends with.
  const int lanes = layout_.routines.lanes;
  for (Index i = 0; layout_.target.lanes() < lanes && i < rows; ++i)
    std::fill(to + i * stride + cols, to + i * stride + round_up(cols, lanes), 0.0F);
  layout_.target.f32[from.dtype].widen(from.strided(), rows, cols, {to, stride}, true);
}

void QueryTile::load_queries() {
  const Index stride = layout_.stride;
  const auto load = [&](Range rows, float* to) {
    group_->q.for_each_matrix(rows, [&](const Matrix& from, Index count, Index first, Index step) {
      widen(from, count, p_.depth, to + first * stride, step * stride);
    });
  };
  if (!layout_.prefill) return load(rows_, buffers_.queries);
  const Index width = layout_.routines.panel;
  for (Index first = 0; first < rows_.size(); first += width) {
    const Index count = lesser(rows_.size() - first, width);
    float* staged = buffers_.keys;
    load({rows_.first + first, rows_.first + first + count}, staged);
    std::fill(staged + count * stride, staged + round_up(count, layout_.routines.lanes) * stride,
              0.0F);
    layout_.target.elements->f32.transpose({staged, stride}, count, p_.depth,
                                           {buffers_.queries + first * layout_.depth, width});
  }
}

Range QueryTile::start(const Group& group, Range rows, Range keys, const NextTile* next) {
  group_ = &group;
  next_ = next;
  rows_ = rows;
  keys_ = visibility_.look(group, rows, keys);
  if (keys_.empty()) return {};
  load_queries();
  if (layout_.matrix != nullptr) pack_queries();
  return {keys_.first / kKeySegment, ceil_div(keys_.end, kKeySegment)};
}

UpcomingLines QueryTile::upcoming(const Block& block) const {
  LineList list(buffers_.lines);
  const auto add_keys = [&](const Group& group, Range keys, Index groups) {
    if (keys.empty()) return;
    list.add(group.k.from(keys.first, 0), keys.size(), groups * p_.depth);
    list.add(group.v.from(keys.first, 0), keys.size(), groups * p_.value_depth);
  };
  const auto first_block = [&](Index first, Index end) {
    return Range{first, lesser(end, (first / kKeyBlock + 1) * kKeyBlock)};
  };
  if (next_ != nullptr && next_->groups > 1) {
    add_keys(next_->group, next_->keys, next_->groups);
    return list.over(turns(block), false);
  }
  const Index left = keys_.end - block.keys.first;
  if (block.keys.end < keys_.end) {
    add_keys(*group_, first_block(block.keys.end, keys_.end), 1);
  } else if (next_ != nullptr) {
    add_keys(next_->group,
             first_block(keys_.first + next_->shift, lesser(keys_.end + next_->shift, p_.keys)), 1);
  }
  // The output and the next queries are shared out among the last few blocks.
  const Index last = lesser(keys_.size(), kKeySegment);
  if (const Index after = left - block.keys.size(); after < last) {
    const Range share{rows_.end - rows_.size() * lesser(left, last) / last,
                      rows_.end - rows_.size() * after / last};
    list.add(group_->y, share, p_.value_depth);
    if (next_ != nullptr) list.add(next_->group.q, share, p_.depth);
  }
  return list.over(turns(block), prefetch_into_l1_);
}

Index QueryTile::turns(const Block& block) const {
  const AttentionRoutines& routines = layout_.routines;
  const Index tiles = ceil_div(rows_.size(), routines.mr);
  const Index score_steps =
      layout_.prefill ? ceil_div(rows_.size(), routines.panel) * p_.depth / kKeyOverhang : tiles;
  const Index steps = score_steps + tiles * ceil_div(p_.value_depth, routines.nr);
  return steps * block.keys.size() / UpcomingLines::kTurnSteps;
}

void QueryTile::open(Block& block) {
  const auto operands = [&](const Matrix& all, Index cols, float* copy, Index stride) {
    const Matrix x = all.from(block.keys.first, 0);
    if (copy == nullptr)
      return Operands{
          {x.data, bytes_of(x.dtype, x.row_stride)}, cache_type(x.dtype), block.keys.first};
    widen(x, block.keys.size(), cols, copy, stride);
    return Operands{rows_at(copy, stride), kF32, block.keys.first};
  };
  block.k =
      operands(group_->k, p_.depth, layout_.copies_keys ? buffers_.keys : nullptr, layout_.stride);
  block.v = operands(group_->v, p_.value_depth, layout_.copies_values ? buffers_.values : nullptr,
                     layout_.value_stride);
  block.ahead = upcoming(block);
}

const float* QueryTile::load_bias(Index origin, Range panel, Range keys) const {
  const ElementRoutines& elements = *layout_.target.elements;
  group_->mask.for_each_matrix(
      {rows_.first + panel.first, rows_.first + panel.end},
      [&](const Matrix& all, Index count, Index first, Index step) {
        const Matrix from = all.from(0, keys.first);
        float* to = buffers_.bias_rows + first * kScoreRowStride + (keys.first - origin);
        const Index stride = step * kScoreRowStride;
        if (from.dtype != DType::boolean)
          return convert_rows(elements, from, count, keys.size(),
                              {reinterpret_cast<std::byte*>(to), DType::f32, stride, 1});
        for (Index i = 0; i < count; ++i) {
          const std::byte* seen = from.from(i, 0).data;
          for (Index j = 0; j < keys.size(); ++j)
            to[i * stride + j] = seen[j * from.col_stride] != std::byte{} ? 0.0F : -INFINITY;
        }
      });
  if (!layout_.prefill) return buffers_.bias_rows;
  elements.f32.transpose({buffers_.bias_rows, kScoreRowStride}, panel.size(), keys.end - origin,
                         {buffers_.bias, layout_.routines.panel});
  return buffers_.bias;
}

RowMasks QueryTile::masks_for(Index origin, Range panel, const Sight& sight) {
  if (!sight.biased) return {first_, end_, nullptr, slopes_, 0};
  for (Index i = 0; p_.has_slopes && i < panel.size(); ++i)
    slopes_[i] =
        arguments_.slopes[group_->first_head + (rows_.first + panel.first + i) % group_->q.heads];
  return {first_, end_, load_bias(origin, panel, sight.keys), slopes_,
          hiding_value(group_->mask.first_head.dtype)};
}

Scores QueryTile::rows_of(const Scores& scores, Index first, Index count) const {
  return {scores.data + first * (layout_.prefill ? 1 : kScoreRowStride), count, scores.first,
          scores.end, nullptr};
}

/// A weight of zero would turn an infinite value into a NaN, so each row gets zeros for the values
/// that it does not see.
void QueryTile::weigh_carefully(const Block& block, Range panel, const Scores& scores,
                                const Running& running) {
  const Index stride = layout_.value_stride;
  const Index first = block.origin + scores.first;
  const Index count = scores.end - scores.first;
  float* const clean = buffers_.clean_values;
  widen(group_->v.from(first, 0), count, p_.value_depth, clean, stride);
  std::array<bool, kKeyBlock> is_finite{};
  for (Index j = 0; j < count; ++j)
    is_finite[j] =
        layout_.routines.is_finite[kF32](rows_at(clean + j * stride, 0), 1, layout_.value_depth);
  UpcomingLines none{};
  for (Index i = 0; i < panel.size(); ++i) {
    for (Index j = 0; j < count; ++j) {
      if (is_finite[j]) continue;
      visibility_.sees(panel.first + i, first + j)
          ? widen(group_->v.from(first + j, 0), 1, p_.value_depth, clean + j * stride, stride)
          : void(std::fill_n(clean + j * stride, layout_.value_depth, 0.0F));
    }
    layout_.steps.weigh[kF32](rows_of(scores, i, 1), rows_at(clean, stride), layout_.value_depth,
                              factors_ + i, running.from(i), none);
  }
}

void QueryTile::weigh(Block& block, Range panel, const Sight& sight, const Scores& scores,
                      const Running& running) {
  const auto weigh_rows = layout_.steps.weigh[block.v.type];
  const Index cols = layout_.value_depth;
  if (sight.whole)
    return weigh_rows(scores, block.v.from(sight.keys.first), cols, factors_, running, block.ahead);
  if (!block.has_finite_values)
    block.has_finite_values =
        layout_.routines.is_finite[block.v.type](block.v.rows, block.keys.size(), cols);
  if (!*block.has_finite_values) return weigh_carefully(block, panel, scores, running);
  // Each tile of rows takes only the keys that it sees.
  const Index mr = layout_.routines.mr;
  for (Index first = 0; first < panel.size(); first += mr) {
    Scores part = rows_of(scores, first, lesser(panel.size() - first, mr));
    Range keys;
    for (Index i = first; i < first + part.rows; ++i)
      keys = keys.joined({static_cast<Index>(first_[i]), static_cast<Index>(end_[i])});
    if (keys.empty()) continue;
    part.first = keys.first;
    part.end = keys.end;
    weigh_rows(part, block.v.from(block.origin + keys.first), cols, factors_ + first,
               running.from(first), block.ahead);
  }
}

void QueryTile::attend_panel(Block& block, Range panel, const Sight& sight,
                             const Running& running) {
  const AttentionRoutines::Steps& steps = layout_.steps;
  const Scores scores{buffers_.scores, panel.size(), sight.keys.first - block.origin,
                      sight.keys.end - block.origin, peaks_};
  steps.score[block.k.type](
      buffers_.queries + panel.first * (layout_.prefill ? layout_.depth : layout_.stride),
      layout_.stride, layout_.prefill ? p_.depth : layout_.depth, scale_,
      block.k.from(sight.keys.first), scores, block.ahead);
  if (p_.capped) steps.cap(scores, static_cast<float>(arguments_.softcap));
  if (!sight.whole || p_.capped || (!layout_.prefill && sight.keys.size() < kKeyBlock)) {
    if (sight.whole) {
      std::fill_n(first_, panel.size(), static_cast<float>(scores.first));
      std::fill_n(end_, panel.size(), static_cast<float>(scores.end));
    }
    steps.mask(scores, masks_for(block.origin, panel, sight));
  }
  steps.exponentiate[precise_ ? 1 : 0](scores, running, factors_);
  weigh(block, panel, sight, scores, running);
}

void QueryTile::attend(Index segment, const Running& running) {
  const Range keys = keys_.within({segment * kKeySegment, (segment + 1) * kKeySegment});
  if (keys.empty()) return;
  if (layout_.matrix != nullptr) {
    if (attend_on_matrix_unit(keys, running)) return;
    clear(layout_, running, rows_.size());
  }
  const Index width = layout_.routines.panel;
  for (Index origin = keys.first / kKeyBlock * kKeyBlock; origin < keys.end; origin += kKeyBlock) {
    Block block{origin, keys.within({origin, origin + kKeyBlock})};
    bool is_open = false;
    for (Index first = 0; first < rows_.size(); first += width) {
      const Range panel{first, lesser(first + width, rows_.size())};
      const Sight sight = visibility_.within(panel, block.keys, origin, first_, end_);
      if (sight.keys.empty()) continue;
      if (!std::exchange(is_open, true)) open(block);
      attend_panel(block, panel, sight, running.from(first));
    }
  }
}

void QueryTile::attend_and_finish(Range segments) {
  const Running total = layout_.running_at(buffers_.total);
  const Running part = layout_.running_at(buffers_.part);
  clear(layout_, total, rows_.size());
  attend(segments.first, total);
  for (Index segment = segments.first + 1; segment < segments.end; ++segment) {
    clear(layout_, part, rows_.size());
    attend(segment, part);
    layout_.routines.merge(total, part, rows_.size(), layout_.value_depth);
  }
  finish(layout_, arguments_, *group_, rows_, total);
}

void clear(const AttentionLayout& layout, const Running& running, Index rows) {
  std::fill_n(running.peaks, layout.rows, -FLT_MAX);
  std::fill_n(running.sums, layout.rows, 0.0F);
  std::fill_n(running.values, rows * running.stride, 0.0F);
}

void finish(const AttentionLayout& layout, const AttentionArguments& arguments, const Group& group,
            Range rows, const Running& total) {
  for (Index first = 0; layout.p.has_sinks && first < rows.size(); first += kMostPanelRows) {
    const Index count = lesser(rows.size() - first, kMostPanelRows);
    std::array<float, kMostPanelRows> sinks{};
    std::array<float, kMostPanelRows> ones{};
    ones.fill(1);
    for (Index i = 0; i < count; ++i)
      sinks[i] = arguments.sinks[group.first_head + (rows.first + first + i) % group.q.heads];
    layout.routines.merge(total.from(first), {sinks.data(), ones.data(), nullptr, 0}, count,
                          layout.value_depth);
  }
  layout.routines.normalize(total, rows.size(), layout.value_depth);
  group.y.for_each_matrix(rows, [&](const Matrix& to, Index count, Index first, Index step) {
    layout.target.f32[to.dtype].narrow(total.from(first).values, step * total.stride, count,
                                       layout.p.value_depth,
                                       {to.writable(), to.row_stride, to.col_stride});
  });
}

}  // namespace cliffless::cpu
