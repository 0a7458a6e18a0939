#include <gtest/gtest.h>

#include <algorithm>

#include "cpu/targets.hpp"
#include "platform/settings.hpp"

int main(int argc, char** argv) {
  // The user's tuning records must not sway the tests. The Python ones cover stored records.
  // Runs that compile the same programs may share a folder.
  const char* shared = std::getenv("CLIFFLESS_TEST_CACHE");
  setenv("CLIFFLESS_CACHE_DIR", shared != nullptr ? shared : "/dev/null/none", 1);
  // Listing the tests reads the settings, which are read only once.
  testing::InitGoogleTest(&argc, argv);
  if (cliffless::settings().cache_folder != std::getenv("CLIFFLESS_CACHE_DIR")) {
    std::puts("The tests would not use the cache folder that they were given.");
    return 1;
  }
  const auto is_missing = [](const cliffless::cpu::InstructionSet& set) {
    return set.isa == cliffless::settings().max_isa && cliffless::cpu::unavailable(set) != nullptr;
  };
  if (std::ranges::any_of(cliffless::cpu::instruction_sets(), is_missing)) {
    std::puts("This CPU lacks the target that CLIFFLESS_MAX_ISA names.");
    return 77;
  }
  return RUN_ALL_TESTS();
}
