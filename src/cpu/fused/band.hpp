// Some rows of one expert in one projection: how they are planned, and computed.
#pragma once

#include "cpu/dense/dense_kernel.hpp"
#include "cpu/fused/routing.hpp"

namespace cliffless::cpu {

/// How a projection multiplies about some number of rows.
struct BandPlan {
  BandPlan(const Layer& layer, const Projection& of, Index rows, Planner planner);

  /// The M that `rows` are planned as. Few values stand for all, unless that could change a bit.
  static Index planned_rows(const Layer& layer, const Projection& projection, Index rows);

  /// 0 is the weights, and 1 the gate.
  int factors() const { return projection->gate ? 2 : 1; }
  const Experts& experts(int factor) const {
    return factor == 0 ? projection->w : *projection->gate;
  }
  ProductProblem problem(const Layer& layer, int factor) const;

  const Projection* projection;
  Index m;
  DType sums;
  /// With no kernel if K is 0.
  std::array<Plan, 2> plans{};
  std::array<Round, 2> roundings{};
  /// The most rows of a band, and what its columns are cut at.
  Index most_rows;
  Index unit = 1;
  /// For all of M and N.
  double cycles = 0;
};

/// The activations of some tokens, as each plan in use rounds them.
struct Roundings {
  RoundedRows find(Round round) const {
    return rows[std::ranges::find(functions, round) - functions.begin()];
  }

  /// The first row of x that they have.
  Index first = 0;
  std::array<Round, Index{2} * kMostProjections> functions{};
  std::array<RoundedRows, Index{2} * kMostProjections> rows{};
};

struct Band {
  const BandPlan* plan;
  Index expert;
  /// Places in the routing.
  Index first;
  Index rows;
  /// The cycles of the bands before it, and its own.
  double start;
  double cycles;
};

/// Computes the columns from `begin` to `end`, on this thread.
void run_band(const Layer& layer, const Routing& routing, const Roundings& roundings,
              const Band& band, Index begin, Index end);

}  // namespace cliffless::cpu
