#include "io/json_walk.hpp"

#include <nlohmann/json.hpp>

namespace cliffless {
namespace {

using nlohmann::json;
using Kind = JsonEvent::Kind;

constexpr int kDeepestNesting = 32;
constexpr int kMostValues = 10'000'000;

void check_limits(const MappedFile& file, std::string_view text) {
  if (text.size() > kLongestJson)
    refuse_file(file.path(), "its JSON has more than ", kLongestJson, " bytes");
  int depth = 0;
  int values = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepestNesting) {
      refuse_file(file.path(), "its JSON is nested more than ", kDeepestNesting, " deep");
    }
    if ((c == ',' || c == '[' || c == '{') && ++values > kMostValues) {
      refuse_file(file.path(), "its JSON has more than ", kMostValues, " values");
    }
  }
}

class Walker final : public json::json_sax_t {
 public:
  Walker(const MappedFile& file, FunctionRef<void(const JsonEvent&)> visit)
      : file_(file), visit_(visit) {}

  bool null() override { return emit(Kind::other, "null"); }
  bool boolean(bool value) override { return emit(Kind::other, value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override {
    return emit(Kind::other, std::to_string(value));
  }
  bool number_unsigned(std::uint64_t value) override {
    return emit(Kind::size, std::to_string(value), value);
  }
  bool number_float(double value, const std::string& /*spelling*/) override {
    return emit(Kind::other, json(value).dump());
  }
  bool string(std::string& value) override { return emit(Kind::string, value); }
  bool binary(json::binary_t& /*value*/) override { return false; }

  bool start_object(std::size_t /*count*/) override { return open(Kind::object); }
  bool start_array(std::size_t /*count*/) override { return open(Kind::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& value) override {
    keys_.back() = value;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const json::exception& error) override {
    refuse_file(file_.path(),
                "its JSON is damaged: ", std::string_view(error.what()).substr(0, 300));
  }

 private:
  bool emit(Kind kind, std::string_view text = {}, std::uint64_t size = 0) {
    if (!keys_.empty()) {
      visit_({kind, keys_, text, size});
    } else if (kind != Kind::object && kind != Kind::end) {
      refuse_file(file_.path(), "its JSON is not an object");
    }
    return true;
  }

  bool open(Kind kind) {
    emit(kind);
    keys_.emplace_back();
    return true;
  }

  bool close() {
    keys_.pop_back();
    return emit(Kind::end);
  }

  const MappedFile& file_;
  FunctionRef<void(const JsonEvent&)> visit_;
  std::vector<std::string> keys_;
};

}  // namespace

void walk_json(const MappedFile& file, std::string_view text,
               FunctionRef<void(const JsonEvent&)> visit) {
  check_limits(file, text);
  Walker walker(file, visit);
  json::sax_parse(text, &walker);
}

void walk_python_json(const MappedFile& file, FunctionRef<void(const JsonEvent&)> visit) {
  check_limits(file, file.bytes());
  std::string text;
  bool quoted = false;
  for (std::string_view rest = file.bytes(); !rest.empty();) {
    std::size_t skipped = 0;
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (!quoted && rest.starts_with(word)) skipped = word.size();
    }
    const std::string_view piece = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    if (piece == "\"") quoted = !quoted;
    text += skipped > 0 ? "null" : piece;
    rest.remove_prefix(skipped > 0 ? skipped : piece.size());
  }
  walk_json(file, text, visit);
}

bool JsonWriter::add(const JsonEvent& event) {
  if (event.kind == Kind::end) {
    text_ += closers_.back();
    closers_.pop_back();
    return closers_.empty();
  }
  if (!text_.empty() && !text_.ends_with('{') && !text_.ends_with('[')) text_ += ',';
  if (closers_.ends_with('}')) text_ += json(event.keys.back()).dump() + ':';
  if (event.kind == Kind::object || event.kind == Kind::array) {
    text_ += event.kind == Kind::object ? '{' : '[';
    closers_ += event.kind == Kind::object ? '}' : ']';
  } else {
    text_ += event.kind == Kind::string ? json(event.text).dump() : std::string(event.text);
  }
  return closers_.empty();
}

}  // namespace cliffless
