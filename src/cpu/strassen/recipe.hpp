// Strassen's algorithm as a list of products: each multiplies a sum of blocks of A by a sum of
// blocks of B, and is added to some blocks of C.
#pragma once

#include <array>
#include <span>

#include "core/arithmetic.hpp"

namespace cliffless::cpu {

inline constexpr Index kMostLevels = 2;

/// Blocks of a matrix that is cut in 2^levels along each side.
struct Terms {
  struct Term {
    Index row = 0;
    Index col = 0;
    int sign = 1;
  };

  std::array<Term, 1 << kMostLevels> terms{};
  std::size_t count = 1;

  std::span<const Term> all() const { return {terms.data(), count}; }
};

struct Recipe {
  Terms a;
  Terms b;
  Terms c;
};

constexpr Index recipes_for(Index levels) { return levels == 0 ? 1 : 7 * recipes_for(levels - 1); }

inline Recipe recipe(Index levels, Index index) {
  // The signs of quadrants 11, 12, 21 and 22 of A, B and C. Neighbours share quadrants of C.
  using Signs = std::array<int, 4>;
  static constexpr std::array<std::array<Signs, 3>, 7> kSigns = {{
      {{{0, 1, 0, -1}, {0, 0, 1, 1}, {1, 0, 0, 0}}},
      {{{1, 1, 0, 0}, {0, 0, 0, 1}, {-1, 1, 0, 0}}},
      {{{1, 0, 0, 0}, {0, 1, 0, -1}, {0, 1, 0, 1}}},
      {{{-1, 0, 1, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}}},
      {{{1, 0, 0, 1}, {1, 0, 0, 1}, {1, 0, 0, 1}}},
      {{{0, 0, 0, 1}, {-1, 0, 1, 0}, {1, 0, 1, 0}}},
      {{{0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 1, -1}}},
  }};
  if (levels == 0) return {};
  const auto within = [](const Terms& outer, const Signs& signs) {
    Terms result{.count = 0};
    for (const Terms::Term& term : outer.all()) {
      for (int q = 0; q < 4; ++q) {
        if (signs[q] != 0)
          result.terms[result.count++] = {2 * term.row + q / 2, 2 * term.col + q % 2,
                                          term.sign * signs[q]};
      }
    }
    return result;
  };
  const Recipe outer = recipe(levels - 1, index / 7);
  const auto& [a, b, c] = kSigns[index % 7];
  return {within(outer.a, a), within(outer.b, b), within(outer.c, c)};
}

}  // namespace cliffless::cpu
