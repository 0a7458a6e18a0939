#include "gpu/program.hpp"

#include <cctype>
#include <set>

#include "core/dtype.hpp"
#include "core/exp_constants.hpp"
#include "core/text.hpp"
#include "gpu/format_source.hpp"

namespace cliffless::gpu {
namespace {

template <class Value>
std::string define(std::string_view name, const Value& value) {
  std::string capitals(name);
  for (char& letter : capitals)
    letter = letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter;
  return concat("#define ", capitals, ' ', value, '\n');
}

std::string types_source() {
  std::string text;
  for (int dtype = 0; dtype <= static_cast<int>(DType::q8_0); ++dtype)
    text += define(name_of(static_cast<DType>(dtype)), dtype);
  return text;
}

template <class T>
std::string exponential_source() {
  using C = ExpConstants<T>;
  std::string terms;
  for (const T term : C::kPrecise) terms += concat(terms.empty() ? "" : ", ", literal(term));
  return define("MANTISSA", C::kMantissa) + define("EXPONENT_BIAS", C::kExponentBias) +
         define("LIFT", C::kLift) + define("LN2_HIGH", literal(C::kLn2High)) +
         define("LN2_LOW", literal(C::kLn2Low)) + define("EXP_TERMS", terms);
}

class Assembler {
 public:
  Assembler(const Program& program, Device::Kind kind)
      : program_(program), extension_(kind == Device::Kind::cuda ? "cu" : "cl") {}

  /// Each file is included once, whatever conditions stand around it.
  std::string expanded(std::string_view text) {
    constexpr std::string_view kInclude = "#include \"";
    std::string result;
    for (const std::string_view line : split(text, '\n')) {
      if (!line.starts_with(kInclude)) {
        result.append(line) += '\n';
        continue;
      }
      std::string name(split(line, '"')[1]);
      if (name.ends_with('*')) name.replace(name.size() - 1, 1, extension_);
      if (seen_.insert(name).second) result += expanded(contents(name));
    }
    return result;
  }

 private:
  std::string contents(const std::string& name) const {
    if (name == "types.h") return types_source();
    if (name == "exponential.h")
      return program_.value_of("WIDE") != 0 ? exponential_source<double>()
                                            : exponential_source<float>();
    if (name == "format.h") return format_source(static_cast<DType>(program_.value_of("TYPE_B")));
    return std::string(kernel_file(name));
  }

  const Program& program_;
  const char* extension_;
  std::set<std::string> seen_;
};

}  // namespace

void Program::set(std::string_view macro, Index value) {
  std::size_t i = 0;
  while (!settings.at(i).name.empty() && settings[i].name != macro) ++i;
  settings[i] = {macro, value};
}

Index Program::value_of(std::string_view macro) const {
  return std::ranges::find(settings, macro, &Setting::name)->value;
}

Program::Key Program::key() const {
  Key key{name, {threads}};
  std::ranges::transform(settings, key.second.begin() + 1, &Setting::value);
  return key;
}

std::string source_of(const Program& program, Device::Kind kind) {
  std::string source =
      define("KERNEL_NAME", program.function()) + define("THREADS", program.threads);
  for (const auto& [name, value] : program.settings) {
    if (!name.empty()) source += define(name, value);
  }
  return source + Assembler(program, kind).expanded(program.text);
}

}  // namespace cliffless::gpu
