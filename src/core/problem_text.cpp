#include "core/problem_text.hpp"

#include <optional>

#include "core/text.hpp"

namespace cliffless {

std::string to_string(const Problem& problem) {
  return problem.visit([](const auto& p) { return p.word(); });
}

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  Problem::for_each_type([&]<class P>(std::type_identity<P>) {
    names.insert(names.end(), P::kNames.begin(), P::kNames.end());
  });
  return names;
}

std::string listed_operations() {
  std::string text;
  for (const std::string_view name : operation_names())
    text += concat(text.empty() ? "" : ", ", name);
  return text.replace(text.rfind(','), 1, " or");
}

Problem parse_problem(std::string_view word, Device device) {
  std::optional<Problem> problem;
  Problem::for_each_type([&]<class P>(std::type_identity<P>) {
    if (std::ranges::count(P::kNames, word.substr(0, word.find(':'))) > 0) problem = P::parse(word);
  });
  if (!problem) {
    refuse("problem '", word, "': write ", listed_operations(),
           " first, as in matmul:f32:512x512x512");
  }
  problem->set_device(device);
  return *problem;
}

}  // namespace cliffless
