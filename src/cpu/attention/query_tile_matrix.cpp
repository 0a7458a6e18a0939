// Relaxed attention on a matrix unit. A segment's keys and values are packed as bf16 once for the
// tile. Each band of rows then has one product for its scores, one softmax, and one product for its
// values.
#include "cpu/amx/packing.hpp"
#include "cpu/attention/query_tile.hpp"
#include "cpu/dense/prefetch_list.hpp"
#include "cpu/dense/subnormals.hpp"

namespace cliffless::cpu {
namespace {

/// From one panel of values to the next, in words.
constexpr Index kValuePanel = kKeySegment / 2 * kMatrixSquare;
/// Of the weights, which are 0 under 2^-64.
constexpr int kLeastWeightExponent = 127 - 65;

}  // namespace

void QueryTile::pack_queries() {
  least_query_exponent_ = (*layout_.matrix->pair_packing)[DType::f32].rows(
      {buffers_.queries, layout_.stride, 1}, rows_.size(), p_.depth,
      {buffers_.packed_queries, band_stride(p_.depth)});
}

int QueryTile::pack_cache(const Matrix& all, Range keys, bool transposes, float* to) const {
  const Index cols = transposes ? p_.depth : p_.value_depth;
  const Index panel = transposes ? padded_words(cols) * kMatrixSquare : kValuePanel;
  const bool is_direct = all.dtype == DType::bf16 && all.col_stride == 1;
  const Index piece = is_direct ? kKeySegment : kKeyBlock;
  int least = kNoExponent;
  for (Index first = 0; first < keys.size(); first += piece) {
    const Index count = lesser(keys.size() - first, piece);
    Matrix from = all.from(keys.first + first, 0);
    if (!is_direct) {
      float* wide = transposes ? buffers_.keys : buffers_.values;
      const Index stride = transposes ? layout_.stride : layout_.value_stride;
      widen(from, count, cols, wide, stride);
      from = {reinterpret_cast<const std::byte*>(wide), DType::f32, stride, 1};
    }
    const auto pack = (*layout_.matrix->pair_packing)[from.dtype].panels;
    least = std::min(
        least, transposes
                   ? pack(from.transposed().strided(), cols, count,
                          {to + first / kMatrixSquare * panel, kMatrixSquare, panel, kMatrixSquare})
                   : pack(from.strided(), count, cols,
                          {to + first / 2 * kMatrixSquare, kMatrixSquare, panel, kMatrixSquare}));
  }
  const Index depth = transposes ? cols : keys.size();
  for (Index j = 0; j < (transposes ? keys.size() : cols); j += kMatrixSquare, to += panel)
    pad_panel(to, depth);
  return least;
}

/// Each band fetches a share of what is packed next.
Lookahead QueryTile::plan_fetches(PrefetchList& list, Range keys, Index band, Index squares) const {
  const Index bands = ceil_div(rows_.size(), kMatrixSquare);
  const bool is_last = keys.end == keys_.end;
  if (!is_last || next_ != nullptr) {
    const Group& group = is_last ? next_->group : *group_;
    const Index first = is_last ? lesser(keys_.first + next_->shift, p_.keys) : keys.end;
    const Index count = lesser(p_.keys - first, lesser(keys_.size(), kKeySegment));
    for (const auto& [x, cols] : {std::pair(group.k, p_.depth), {group.v, p_.value_depth}}) {
      if (x.col_stride == 1 && count > 0) {
        list.add_runs(x.from(first, 0).data, bytes_of(x.dtype, x.row_stride), count,
                      bytes_of(x.dtype, cols), band, bands);
      }
    }
  }
  const Index tiles = ceil_div(p_.value_depth, kMatrixSquare);
  Lookahead ahead = list.take(tiles);
  ahead.per_turn = ceil_div(ahead.per_tile, squares);
  return ahead;
}

bool QueryTile::has_finite_values(Range keys) const {
  for (Index first = keys.first; first < keys.end; first += kKeyBlock) {
    const Index count = lesser(keys.end - first, kKeyBlock);
    Matrix x = group_->v.from(first, 0);
    if (layout_.copies_values) {
      widen(x, count, p_.value_depth, buffers_.values, layout_.value_stride);
      x = {reinterpret_cast<const std::byte*>(buffers_.values), DType::f32, layout_.value_stride,
           1};
    }
    if (!layout_.routines.is_finite[cache_type(x.dtype)]({x.data, bytes_of(x.dtype, x.row_stride)},
                                                         count, layout_.value_depth))
      return false;
  }
  return true;
}

/// The squares start at `keys.first`. Those that every row sees plainly are left as they are.
void QueryTile::adjust_scores(Range band, Range keys, Index squares, float* factors) {
  for (Index square = 0; square < squares; ++square) {
    const Index origin = keys.first + square * kMatrixSquare;
    const Sight sight = visibility_.within(band, keys.within({origin, origin + kMatrixSquare}),
                                           origin, first_, end_);
    const bool is_plain =
        sight.whole && sight.keys.size() == kMatrixSquare && !p_.capped && scale_ > 0;
    factors[square] = is_plain ? scale_ : 1;
    if (is_plain) continue;
    if (sight.whole || sight.keys.empty()) {
      std::fill_n(first_, band.size(), static_cast<float>(sight.keys.first - origin));
      std::fill_n(end_, band.size(), static_cast<float>(sight.keys.end - origin));
    }
    layout_.matrix->softmax.adjust(buffers_.score_squares + square * kSquareSums, band.size(),
                                   scale_, p_.capped ? static_cast<float>(arguments_.softcap) : 0,
                                   masks_for(origin, band, sight));
  }
}

bool QueryTile::attend_on_matrix_unit(Range keys, const Running& running) {
  const MatrixKernel& unit = *layout_.matrix;
  if (may_be_subnormal(least_query_exponent_,
                       pack_cache(group_->k, keys, true, buffers_.packed_keys)) ||
      may_be_subnormal(kLeastWeightExponent,
                       pack_cache(group_->v, keys, false, buffers_.packed_values)))
    return false;
  const TileScope scope(unit);
  const Index key_panel = padded_words(p_.depth) * kMatrixSquare;
  PrefetchList list;
  bool is_finite = false;
  for (Index first = 0; first < rows_.size(); first += kMatrixSquare) {
    const Range band{first, lesser(first + kMatrixSquare, rows_.size())};
    const Sight sight = visibility_.within(band, keys, keys.first, first_, end_);
    if (sight.keys.empty()) continue;
    // A weight of zero would turn an infinite value into a NaN.
    if (!(sight.whole && sight.keys == keys) && !is_finite) {
      is_finite = has_finite_values(keys);
      if (!is_finite) return false;
    }
    const Index skipped = (sight.keys.first - keys.first) / kMatrixSquare;
    const Range seen{keys.first + skipped * kMatrixSquare, sight.keys.end};
    const Index squares = ceil_div(seen.size(), kMatrixSquare);
    Lookahead ahead{};
    unit.multiply({band.size(), seen.size(), ceil_div(p_.depth, kMatrixStep),
                   buffers_.packed_queries + first * band_stride(p_.depth), band_stride(p_.depth),
                   buffers_.packed_keys + skipped * key_panel, key_panel, false,
                   buffers_.score_squares, false, nullptr},
                  ahead);
    float factors[kKeySegment / kMatrixSquare];
    adjust_scores(band, seen, squares, factors);
    const Running own = running.from(first);
    unit.softmax.exponentiate({buffers_.score_squares, band.size(), squares, factors}, own,
                              buffers_.weights, band_stride(kKeySegment));
    const MatrixOutput values{own.values, own.stride, false, 1, 0, nullptr};
    ahead = plan_fetches(list, keys, first / kMatrixSquare, squares);
    unit.multiply({band.size(), p_.value_depth, squares, buffers_.weights, band_stride(kKeySegment),
                   buffers_.packed_values + skipped * kMatrixStep / 2 * kMatrixSquare, kValuePanel,
                   false, nullptr, false, &values},
                  ahead);
  }
  return true;
}

}  // namespace cliffless::cpu
