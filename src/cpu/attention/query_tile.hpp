// Attention for one tile of a group's rows. The queries and their sums stay in the cache, and the
// keys and values pass by once, a block at a time.
#pragma once

#include "cpu/attention/layout.hpp"
#include "cpu/attention/upcoming.hpp"

namespace cliffless::cpu {

/// What a task will probably take next.
struct NextTile {
  Group group;
  /// How far its keys are beyond this one's.
  Index shift = 0;
  /// If there are several, these keys of so many interleaved groups are fetched, and nothing else.
  Index groups = 1;
  Range keys{};
};

class PrefetchList;

class QueryTile {
 public:
  static Index bytes(const AttentionLayout& layout);

  QueryTile(const AttentionLayout& layout, const AttentionArguments& arguments,
            bool prefetch_into_l1, std::byte* memory);

  /// Turns to these rows of a group, among these keys, and returns the segments that they may see.
  /// `next` may be null. Both are used until the next call.
  Range start(const Group& group, Range rows, Range keys, const NextTile* next);

  /// Adds the keys of one segment. On a matrix unit, `running` must be clear.
  void attend(Index segment, const Running& running);

  /// All that `start` returned, and the output.
  void attend_and_finish(Range segments);

 private:
  /// Keys or values as the micro-kernels read them.
  struct Operands {
    ByteRows rows;
    int type;
    /// The key of the first row.
    Index first;

    ByteRows from(Index key) const { return {rows[key - first], rows.stride}; }
  };
  struct Block {
    Index origin;
    Range keys;
    Operands k{};
    Operands v{};
    UpcomingLines ahead{};
    std::optional<bool> has_finite_values{};
  };

  void load_queries();
  void widen(const Matrix& from, Index rows, Index cols, float* to, Index stride) const;
  void open(Block& block);
  UpcomingLines upcoming(const Block& block) const;
  Index turns(const Block& block) const;
  void attend_panel(Block& block, Range panel, const Sight& sight, const Running& running);
  const float* load_bias(Index origin, Range panel, Range keys) const;
  RowMasks masks_for(Index origin, Range panel, const Sight& sight);
  void weigh(Block& block, Range panel, const Sight& sight, const Scores& scores,
             const Running& running);
  void weigh_carefully(const Block& block, Range panel, const Scores& scores,
                       const Running& running);
  Scores rows_of(const Scores& scores, Index first, Index count) const;

  // On a matrix unit, which takes a whole segment at a time: query_tile_matrix.cpp.
  void pack_queries();
  int pack_cache(const Matrix& all, Range keys, bool transposes, float* to) const;
  Lookahead plan_fetches(PrefetchList& list, Range keys, Index band, Index squares) const;
  bool has_finite_values(Range keys) const;
  void adjust_scores(Range band, Range keys, Index squares, float* factors);
  /// Returns false if the unit could not do it within the error bound.
  bool attend_on_matrix_unit(Range keys, const Running& running);

  const AttentionLayout& layout_;
  const AttentionProblem& p_;
  const AttentionArguments& arguments_;
  bool prefetch_into_l1_;
  bool precise_;
  float scale_;

  struct Buffers {
    /// Returns the bytes that they take.
    Index place(const AttentionLayout& layout, std::byte* memory);

    float* queries;
    float* keys;
    float* values;
    float* clean_values;
    float* scores;
    float* bias;
    float* bias_rows;
    float* total;
    float* part;
    RowSpan* spans;
    FourLines* lines;
    float* packed_queries;
    float* packed_keys;
    float* packed_values;
    float* score_squares;
    float* weights;
  } buffers_;
  Visibility visibility_;

  const Group* group_ = nullptr;
  const NextTile* next_ = nullptr;
  Range rows_;
  Range keys_;
  int least_query_exponent_ = 0;
  /// For each row of a panel.
  alignas(kCacheLine) float first_[kMostPanelRows]{};
  float end_[kMostPanelRows]{};
  float slopes_[kMostPanelRows];
  float peaks_[kMostPanelRows]{};
  float factors_[kMostPanelRows]{};
};

/// As if it had seen no key.
void clear(const AttentionLayout& layout, const Running& running, Index rows);

/// Adds the sinks to a total, and writes the output.
void finish(const AttentionLayout& layout, const AttentionArguments& arguments, const Group& group,
            Range rows, const Running& total);

}  // namespace cliffless::cpu
