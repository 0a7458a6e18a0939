// How a plan of attention lays out its working memory.
#pragma once

#include "cpu/amx/routines.hpp"
#include "cpu/attention/visibility.hpp"
#include "cpu/elements/move.hpp"

namespace cliffless::cpu {

struct AttentionLayout {
  /// `copy` widens keys and values into the cache even if they could be read in place.
  /// With a matrix `unit`, the rest is laid out for `decode`, which takes what that cannot.
  AttentionLayout(const Target& on, const AttentionProblem& problem, bool prefills, Index tile_rows,
                  bool copy, const MatrixKernel* unit)
      : target(on),
        matrix(unit),
        routines(*on.attention),
        steps(prefills ? routines.prefill : routines.decode),
        p(problem),
        prefill(prefills),
        rows(round_up(tile_rows, routines.lanes)),
        depth(round_up(p.depth, routines.lanes)),
        value_depth(round_up(p.value_depth, routines.lanes)),
        stride(Stage::stride_for(p.depth)),
        value_stride(Stage::stride_for(p.value_depth)),
        copies_keys(copy || !is_direct(p.k) || (!prefill && depth != p.depth)),
        copies_values(copy || !is_direct(p.v) || value_depth != p.value_depth) {}

  bool is_direct(const Operand& x) const {
    return x.col_stride == 1 && (!prefill || x.dtype == DType::f32);
  }

  /// Whether a key's or a value's rows of all the groups follow each other, as in llama.cpp.
  bool interleaves() const {
    const int heads = p.batch.size();
    return p.groups > 1 && p.k.col_stride == 1 && p.v.col_stride == 1 &&
           p.k.batch_strides[heads] == p.depth && p.v.batch_strides[heads] == p.value_depth;
  }

  /// Numbers in a tile's Running, in whole cache lines.
  Index running_size() const { return round_up(rows, 16) * 2 + rows * value_stride; }
  Running running_at(float* data) const {
    return {data, data + round_up(rows, 16), data + 2 * round_up(rows, 16), value_stride};
  }

  const Target& target;
  const MatrixKernel* matrix;
  const AttentionRoutines& routines;
  const AttentionRoutines::Steps& steps;
  const AttentionProblem& p;
  bool prefill;
  /// These three are in whole vectors.
  Index rows;
  Index depth;
  Index value_depth;
  /// Of copies of queries and keys; and of values and their sums.
  Index stride;
  Index value_stride;
  bool copies_keys;
  bool copies_values;
};

}  // namespace cliffless::cpu
