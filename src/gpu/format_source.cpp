#include "gpu/format_source.hpp"

#include <map>
#include <span>

#include "core/text.hpp"
#include "formats/blocks.hpp"
#include "gpu/weights.hpp"

namespace cliffless::gpu {
namespace {

/// The statements of one block of source. Each value gets a variable, once: a decoder uses values
/// several times, and as expressions they would double with each such step.
struct Scope {
  std::map<std::string, std::string> names;
  std::string text;
};

/// A constant or a comparison, or a variable of a scope.
struct Term {
  std::string text;
  Scope* scope = nullptr;
  bool is_float = false;

  Term(std::string source, Scope* within, bool floats)
      : text(std::move(source)), scope(within), is_float(floats) {}
  Term(int number) : text(std::to_string(number)) {}
  Term(unsigned number) : text(std::to_string(number) + 'u') {}
  Term(float number) : text(literal(number)), is_float(true) {}
};

[[gnu::noinline]] Term named(const std::string& value, Scope* scope, bool is_float) {
  if (scope == nullptr) return {'(' + value + ')', scope, is_float};
  const auto [entry, is_new] = scope->names.emplace(value, concat('t', scope->names.size()));
  if (is_new)
    scope->text +=
        concat(is_float ? "    const vec " : "    const uvec ", entry->second, " = ", value, ";\n");
  return {entry->second, scope, is_float};
}
[[gnu::noinline]] Term join(const Term& a, const char* sign, const Term& b) {
  return named(a.text + sign + b.text, a.scope != nullptr ? a.scope : b.scope,
               a.is_float || b.is_float);
}
[[gnu::noinline]] Term call(const char* function, const Term& argument, bool is_float) {
  return named(function + ('(' + argument.text + ')'), argument.scope, is_float);
}

Term operator>>(const Term& a, const Term& b) { return join(a, " >> ", b); }
Term operator<<(const Term& a, const Term& b) { return join(a, " << ", b); }
Term operator&(const Term& a, const Term& b) { return join(a, " & ", b); }
Term operator|(const Term& a, const Term& b) { return join(a, " | ", b); }
Term operator^(const Term& a, const Term& b) { return join(a, " ^ ", b); }
Term operator*(const Term& a, const Term& b) { return join(a, " * ", b); }
Term operator+(const Term& a, const Term& b) { return join(a, " + ", b); }
Term operator-(const Term& a, const Term& b) { return join(a, " - ", b); }
Term operator<(const Term& a, const Term& b) { return {a.text + " < " + b.text, a.scope, false}; }
Term operator-(const Term& a) { return call("-", a, a.is_float); }
Term choose(const Term& mask, const Term& yes, const Term& no) {
  return call("PICK", {mask.text + ", " + yes.text + ", " + no.text, mask.scope, false},
              yes.is_float);
}
Term with_bits(const Term& /*like*/, const Term& bits) { return call("with_bits", bits, true); }

/// The `B` of formats/format.hpp.
struct Block {
  Scope* scope;

  [[gnu::noinline]] Term read(const char* field, int i, bool is_float) const {
    return named(concat(field, "_of(block, ", i, ')'), scope, is_float);
  }
  Term word(int i) const { return read("word", i, false); }
  Term head(int i) const { return read("head", i, false); }
  Term half(int i) const { return read("scale", i, true); }
  static Term to_float(const Term& lanes) { return call("to_float", lanes, true); }
  static Term from_half(const Term& lanes) { return call("from_half", lanes, true); }
  static Term gather(const std::uint32_t* /*book*/, const Term& indices) {
    return call("gather", indices, false);
  }
  static Term look_up(const std::int8_t (&/*table*/)[16], const Term& indices) {
    return call("look_up", indices, false);
  }
};

/// What differs among formats, without their types.
struct Format {
  formats::Layout layout;
  int group;
  int zero;
  int bits;
  const std::int8_t* table;
  Term (*codes)(const Block&, int, int);
  Term (*scale)(const Block&, int);
  Term (*min)(const Block&, int);
  std::span<const std::uint32_t> book{};
};

template <class F>
Format format_of() {
  Format format{F::kLayout,
                F::kGroup,
                F::kZero,
                F::kBits,
                nullptr,
                [](const Block& b, int g, int i) { return formats::codes_of<F>(b, g, i); },
                [](const Block& b, int group) { return F::scale(b, group); },
                nullptr};
  if constexpr (F::kHasMin) format.min = [](const Block& b, int group) { return F::min(b, group); };
  if constexpr (requires { F::kValues; }) format.table = F::kValues;
  if constexpr (formats::HasCodeBook<F>) format.book = F::kBook.entries;
  return format;
}

std::string constants_of(DType dtype, const Format& format) {
  std::string text;
  const auto define = [&](const char* name, Index value) {
    text += concat("#define ", name, ' ', value, '\n');
  };
  define("BLOCK_SIZE", block_size(dtype));
  define("BLOCK_BYTES", size_of(dtype));
  define("WORDS_AT", format.layout.words_at);
  define("WORDS", format.layout.words);
  define("HEADS_AT", format.layout.heads_at);
  define("HEAD_BYTES", format.layout.head_bytes);
  define("SCALE_SPAN", format.group);
  define("ZERO", format.zero);
  define("HAS_MIN", format.min != nullptr ? 1 : 0);
  define("SIGNED_CODES", format.bits == 8 ? 1 : 0);
  define("CODE_BITS", format.bits);
  define("PANEL_ROWS", kPanelRows);
  define("FLOAT_CODES", has_float_codes(dtype) ? 1 : 0);
  if (!format.book.empty()) {
    text += "#define CODE_BOOK ";
    for (const std::uint32_t entry : format.book) text += std::to_string(entry) + "u,";
    text += '\n';
  }
  if (format.table == nullptr) return text;
  text += "#define TABLE ";
  for (int i = 0; i < 16; ++i) text += concat(int{format.table[i]}, i < 15 ? ", " : "\n");
  return text;
}

/// The body of `decode`, as a macro: a case for each 32 weights of a block, by the first of them.
std::string cases_of(DType dtype, const Format& format) {
  std::string text = "#define DECODE_CASES\n";
  const int parts = 32 / format.group;
  for (int g = 0; g < block_size(dtype) / 32; ++g) {
    text += g == 0 ? "  default:\n" : concat("  case ", 32 * g, ":\n");
    for (int i = 0; i < 8; ++i) {
      Scope scope;
      const Term codes = format.codes({&scope}, g, i);
      text += concat("  if (WANTS_WORD(", i, ")) {\n", scope.text, "    out->codes[SLOT(", i,
                     ")] = ", codes.text, ";\n  }\n");
    }
    for (int i = 0; i < parts; ++i) {
      Scope scope;
      const Term scale = format.scale({&scope}, g * parts + i);
      const Term min = format.min != nullptr ? format.min({&scope}, g * parts + i)
                                             : scale * static_cast<float>(format.zero);
      text +=
          concat("  if (WANTS_PART(", i, ")) {\n", scope.text, "    out->scales[SLOT(", i,
                 ")] = ", scale.text, ";\n    out->mins[SLOT(", i, ")] = ", min.text, ";\n  }\n");
    }
    text += "  break;\n";
  }
  std::string continued;
  for (const std::string_view line : split(text, '\n')) continued.append(line) += " \\\n";
  return continued + '\n';
}

}  // namespace

std::string literal(double value) { return concat('(', std::hexfloat, value, ')'); }
std::string literal(float value) { return concat('(', std::hexfloat, double{value}, "f)"); }

std::string format_source(DType dtype) {
  std::optional<Format> format;
  formats::for_each_format([&]<class F>(F) {
    if (F::kType == dtype) format = format_of<F>();
  });
  return format ? constants_of(dtype, *format) + cases_of(dtype, *format) : "";
}

}  // namespace cliffless::gpu
