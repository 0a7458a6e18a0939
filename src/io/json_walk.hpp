// Reads JSON without building its tree, which takes over ten times the text in memory, and whose
// destructor allocates, so that running out of memory would end the process.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "core/function_ref.hpp"
#include "io/mapped_file.hpp"

namespace cliffless {

inline constexpr std::uint64_t kLongestJson = 100'000'000;

struct JsonEvent {
  /// An object or an array begins, or it ends. A size is an integer that is not negative.
  enum class Kind { object, array, end, string, size, other };

  Kind kind;
  /// The keys that lead to it from the outermost object, with "" for a place in an array.
  std::span<const std::string> keys;
  /// A string's contents, or the spelling of another single value.
  std::string_view text{};
  std::uint64_t size = 0;
};

/// Visits all that is inside the object that `text`, a part of the file, holds. Throws FormatError
/// if that is damaged or past a limit.
void walk_json(const MappedFile& file, std::string_view text,
               FunctionRef<void(const JsonEvent&)> visit);

/// The same for a whole file that Python wrote, in which Infinity and NaN read as null.
void walk_python_json(const MappedFile& file, FunctionRef<void(const JsonEvent&)> visit);

/// Writes the events of one value as JSON again.
class JsonWriter {
 public:
  /// Returns whether the value is complete.
  bool add(const JsonEvent& event);
  std::string take() { return std::exchange(text_, {}); }

 private:
  std::string text_;
  /// The brackets that will close what is open.
  std::string closers_;
};

}  // namespace cliffless
