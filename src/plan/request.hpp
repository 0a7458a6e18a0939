#pragma once

#include <optional>
#include <vector>

#include "core/kernel.hpp"

namespace cliffless {

/// A plan as a caller gave it, perhaps in part: the planner chooses the rest.
struct Request {
  const Kernel* kernel = nullptr;
  std::optional<int> threads{};
  std::array<std::optional<Index>, Plan::kMaxParameters> values{};

  Plan applied_to(Plan plan) const;
};

/// Reads "[target.]family[,name=value]...". A family alone gives a request for each of its kernels
/// that the planner chooses among. Throws std::invalid_argument, listing the choices.
std::vector<Request> parse_request(std::string_view text, Device device);

}  // namespace cliffless
