// A problem as one word, such as matmul:f32:1024x1024x1024:nt. docs/cli.md gives the grammar.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/problem.hpp"

namespace cliffless {

/// The shortest word that parses to this simplified problem. It leaves out the device.
std::string to_string(const Problem& problem);

/// What words start with; and "matmul, linear ... or attention".
std::vector<std::string_view> operation_names();
std::string listed_operations();

/// Returns it simplified. Throws std::invalid_argument, naming the part that is wrong.
Problem parse_problem(std::string_view word, Device device = {});

}  // namespace cliffless
