// What the parsers of problem words share.
#pragma once

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace cliffless {

/// "3x4x5".
inline std::string joined(const Dims& numbers) {
  std::string text;
  for (const Index number : numbers) text += concat(text.empty() ? "" : "x", number);
  return text;
}

class WordReader {
 public:
  explicit WordReader(std::string_view word) : word_(word) {}

 protected:
  /// Of a number, and of an operand's elements.
  static constexpr Index kLargest = Index{1} << 40;

  std::vector<std::string_view> parts() const { return split(word_, ':'); }

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    refuse("problem '", word_, "': ", parts...);
  }

  [[noreturn]] void fail_option(std::string_view text) const {
    fail("unknown option '", text, "'; `cliffless bench --help` lists them");
  }

  Dims numbers(std::string_view text, Index least = -kLargest) const {
    Dims result;
    for (const std::string_view part : split(text, 'x')) {
      const std::optional<Index> number = parse_number(part);
      if (!number || *number < least || *number > kLargest) {
        fail("'", part, "' is not a whole number from ", least, " to 2^40");
      }
      if (result.size() == kMaxRank) fail("'", text, "' has too many axes");
      result.push_back(*number);
    }
    return result;
  }

 private:
  std::string_view word_;
};

}  // namespace cliffless
