// Lists and ranges on the command line, spelt with nothing that a shell would take for its own.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cliffless::cli {

/// "1,3" is a list, "1..8" doubles (1, 2, 4, 8), and "10..30+10" counts (10, 20, 30).
std::vector<std::string> expand_list(std::string_view text);

/// The same for numbers from `least` to `most`; errors name `option`.
std::vector<int> expand_counts(std::string_view option, std::string_view text, int most,
                               int least = 1);

/// Seconds, from "90", "90s", "1.5m" or "2h".
double parse_duration(std::string_view option, std::string_view text);

/// Every problem word that a word with lists and ranges stands for; the last varies fastest.
std::vector<std::string> expand_word(std::string_view word);

}  // namespace cliffless::cli
