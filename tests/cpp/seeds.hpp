#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "core/text.hpp"

namespace cliffless::test {

/// Calls `run` with each seed below `usual_end`, or with those of CLIFFLESS_TEST_SEEDS=FIRST..END,
/// until one fails.
void for_each_seed(Index usual_end, const auto& run) {
  const char* given = std::getenv("CLIFFLESS_TEST_SEEDS");
  const std::string seeds = given != nullptr ? given : concat("0..", usual_end);
  const std::size_t dots = seeds.find("..");
  const Index end = parse_number(seeds.substr(dots + 2)).value();
  for (Index seed = parse_number(seeds.substr(0, dots)).value();
       seed < end && !testing::Test::HasFailure(); ++seed)
    run(seed);
}

}  // namespace cliffless::test
