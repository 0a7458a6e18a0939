#include "expand.hpp"

#include <cctype>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace cliffless::cli {
namespace {

constexpr std::size_t kMostValues = 100'000;

void expand_range(std::string_view item, std::size_t dots, std::vector<std::string>& values) {
  const std::vector<std::string_view> rest = split(item.substr(dots + 2), '+');
  const Index first = parse_number(item.substr(0, dots)).value_or(0);
  const Index last = parse_number(rest[0]).value_or(0);
  const bool doubles = rest.size() == 1;
  const Index step = doubles ? 1 : parse_number(rest[1]).value_or(0);
  if (rest.size() > 2 || first < 1 || last < first || step < 1 ||
      greater(last, step) > Index{1} << 40) {
    refuse("'", item, "' is not a range; write 1..64 to double, or 10..50+10 to count in steps");
  }
  for (Index value = first; value <= last; value += doubles ? value : step) {
    if (values.size() == kMostValues) refuse("'", item, "' has more than ", kMostValues, " values");
    values.push_back(std::to_string(value));
  }
}

}  // namespace

std::vector<std::string> expand_list(std::string_view text) {
  std::vector<std::string> values;
  for (const std::string_view item : split(text, ',')) {
    if (const std::size_t dots = item.find(".."); dots != std::string_view::npos) {
      expand_range(item, dots, values);
    } else {
      values.emplace_back(item);
    }
  }
  return values;
}

std::vector<int> expand_counts(std::string_view option, std::string_view text, int most,
                               int least) {
  std::vector<int> counts;
  for (const std::string& value : expand_list(text)) {
    counts.push_back(parse_number<int>(value).value_or(least - 1));
    if (counts.back() < least || counts.back() > most)
      refuse(option, " is '", value, "'; use ", least, " to ", most);
  }
  return counts;
}

double parse_duration(std::string_view option, std::string_view text) {
  const std::string_view number = text.substr(0, text.find_first_of("smh"));
  const std::string_view unit = text.substr(number.size());
  const double scale = unit.empty() || unit == "s"    ? 1
                       : unit == "ms"                 ? 1e-3
                       : unit == "m" || unit == "min" ? 60
                       : unit == "h"                  ? 3600
                                                      : 0;
  const double seconds = parse_number<double>(number).value_or(0) * scale;
  if (!(seconds > 0 && seconds < 1e9))
    refuse(option, " is '", text, "'; write a time such as 90s, 10m or 2h");
  return seconds;
}

std::vector<std::string> expand_word(std::string_view word) {
  std::vector<std::string> words = {""};
  for (std::string_view rest = word; !rest.empty();) {
    // An x separates sizes, but may also be part of a name.
    const bool numeric = std::isdigit(static_cast<unsigned char>(rest[0])) != 0;
    const std::string_view field = rest.substr(0, rest.find_first_of(numeric ? ":=x" : ":="));
    const std::string_view separator = rest.substr(field.size(), 1);
    const std::vector<std::string> values = expand_list(field);
    if (words.size() * values.size() > kMostValues)
      refuse("'", word, "' stands for more than ", kMostValues, " problems");
    std::vector<std::string> longer;
    for (const std::string& start : words) {
      for (const std::string& value : values) longer.push_back(concat(start, value, separator));
    }
    words = std::move(longer);
    rest.remove_prefix(field.size() + separator.size());
  }
  return words;
}

}  // namespace cliffless::cli
