// cliffless-trials, in which the tuner tries a device's plans.
#include <cstdio>
#include <cstdlib>

#include "core/problem_text.hpp"
#include "gpu/device.hpp"
#include "plan/table.hpp"
#include "tune/trials.hpp"

int main(int argc, char** argv) try {
  using namespace cliffless;
  if (argc != 5 || argv[1] != version()) {
    std::fprintf(stderr, "This is a part of the tuner of cliffless %s; run `cliffless tune`.\n",
                 version().data());
    return 2;
  }
  // Hundreds of candidates are not worth keeping.
  setenv("CLIFFLESS_CACHE_DIR", "/dev/null", 1);
  const Problem problem = parse_problem(argv[3], parse_device(argv[2]));
  serve_trials(preferred_kernels(problem.device()),
               [&] { return workload_trials(problem, argv[4] == std::string_view("cold")); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "cliffless-trials: %s\n", error.what());
  return 1;
}
