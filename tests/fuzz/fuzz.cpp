// libFuzzer's target for the reader that CLIFFLESS_FUZZ names. A reader may refuse its input with
// one of its documented errors, and do nothing else.
#include <unistd.h>

#include <cliffless/cliffless.hpp>
#include <cstdlib>
#include <fstream>

#include "core/extent.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "plan/planner.hpp"
#include "plan/records.hpp"

namespace cliffless {
namespace {

std::filesystem::path stored(std::string_view bytes, std::string_view extension) {
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / concat("fuzz-", getpid(), '.', extension);
  std::ofstream(path, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  return path;
}

void require(bool condition) {
  if (!condition) std::abort();
}

/// Every tensor that it offers must lie within the file.
void read_model(std::string_view bytes, std::string_view extension) {
  const Model model = load(stored(bytes, extension));
  for (const std::string& name : model.names()) {
    const View tensor = model.at(name);
    if (is_empty(tensor.shape)) continue;
    const Index size = byte_extent_of(tensor).count;
    require(size > 0 && size <= std::ssize(bytes));
    const auto* first = static_cast<const volatile char*>(tensor.data);
    first[0], first[size - 1];
  }
}

/// A problem must print as a word that gives it back, and take or refuse any plan.
void read_problem(std::string_view word, std::string_view plan) {
  const Problem problem = parse_problem(word);
  const std::string printed = to_string(problem);
  try {
    require(to_string(parse_problem(printed)) == printed);
  } catch (const std::invalid_argument&) {
    std::abort();
  }
  key_for(problem, 2);
  choose_plan(problem, 2, plan);
}

void read(std::string_view reader, std::string_view bytes) {
  if (reader == "words") {
    const std::size_t space = bytes.find(' ');
    return read_problem(bytes.substr(0, space), space == bytes.npos ? "" : bytes.substr(space + 1));
  }
  if (reader != "records") return read_model(bytes, reader);
  for (const TuningRecord& record : read_records(stored(bytes, "json")))
    read_problem(record.problem, record.plan);
}

}  // namespace
}  // namespace cliffless

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    cliffless::read(std::getenv("CLIFFLESS_FUZZ"), {reinterpret_cast<const char*>(data), size});
  } catch (const cliffless::FormatError&) {
    return 0;
  } catch (const std::invalid_argument&) {
    return 0;
  }
  return 0;
}
