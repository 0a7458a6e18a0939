#pragma once

#include <chrono>

#include "core/kernel.hpp"
#include "core/text.hpp"
#include "platform/settings.hpp"

namespace cliffless {

/// What CLIFFLESS_VERBOSE prints of a call, with the time since it was made. Otherwise it is idle.
class VerboseLine {
 public:
  VerboseLine() {
    if (settings().verbose) start_ = std::chrono::steady_clock::now();
  }

  explicit operator bool() const { return start_.has_value(); }
  template <class... Parts>
  void add(const Parts&... parts) {
    if (start_) text_ += concat(parts...);
  }
  void print() const;

 private:
  std::optional<std::chrono::steady_clock::time_point> start_;
  std::string text_;
};

/// `cached_plan`, with the problem named in its errors.
Plan plan_for(const Problem& problem, int threads, std::string_view forced);

/// Plans and runs a simplified problem with a non-empty output. `forced` is Options::plan.
void run_problem(const Problem& problem, const Arguments& arguments, std::string_view forced,
                 const Context& context, int threads);

}  // namespace cliffless
