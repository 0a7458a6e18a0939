#include "suggestion.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace cliffless::cli {
namespace {

/// Levenshtein's, where `name` is in lower case and the word's case does not count.
std::size_t edit_distance(std::string_view word, std::string_view name) {
  std::vector<std::size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : word) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (std::tolower(letter) == name[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(std::string_view word, const std::vector<std::string>& names) {
  const auto distance = [&](std::string_view name) -> std::size_t {
    const bool is_prefix = word.size() > 1 && (name.starts_with(word) || word.starts_with(name));
    return is_prefix ? 1 : edit_distance(word, name);
  };
  const std::string& closest = *std::ranges::min_element(names, {}, distance);
  return distance(closest) <= std::min<std::size_t>(2, closest.size() / 2) ? closest : "";
}

}  // namespace cliffless::cli
