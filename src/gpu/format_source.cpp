#include "gpu/format_source.hpp"

#include <set>
#include <span>

#include "core/text.hpp"
#include "formats/blocks.hpp"
#include "gpu/weights.hpp"

namespace cliffless::gpu {
namespace {

/// An expression.
struct Term {
  std::string text;

  explicit Term(std::string source) : text(std::move(source)) {}
  Term(int number) : text(std::to_string(number)) {}
  Term(unsigned number) : text(std::to_string(number) + 'u') {}
  Term(float number) : text(literal(number)) {}
};

[[gnu::noinline]] Term join(const Term& a, const char* sign, const Term& b) {
  return Term('(' + a.text + sign + b.text + ')');
}
[[gnu::noinline]] Term call(const char* function, const Term& argument) {
  return Term(function + ('(' + argument.text + ')'));
}

Term operator>>(const Term& a, const Term& b) { return join(a, " >> ", b); }
Term operator<<(const Term& a, const Term& b) { return join(a, " << ", b); }
Term operator&(const Term& a, const Term& b) { return join(a, " & ", b); }
Term operator|(const Term& a, const Term& b) { return join(a, " | ", b); }
Term operator^(const Term& a, const Term& b) { return join(a, " ^ ", b); }
Term operator*(const Term& a, const Term& b) { return join(a, " * ", b); }
Term operator+(const Term& a, const Term& b) { return join(a, " + ", b); }
Term operator-(const Term& a, const Term& b) { return join(a, " - ", b); }
Term operator<(const Term& a, const Term& b) { return join(a, " < ", b); }
Term operator-(const Term& a) { return call("-", a); }
Term choose(const Term& mask, const Term& yes, const Term& no) {
  return call("PICK", Term(mask.text + ", " + yes.text + ", " + no.text));
}
Term with_bits(const Term& /*like*/, const Term& bits) { return call("with_bits", bits); }

/// The `B` of formats/format.hpp. Each field that is read becomes a variable.
struct Block {
  mutable std::set<std::string> declarations;

  [[gnu::noinline]] Term read(const char* type, const char* field, int i) const {
    declarations.insert(
        concat("    const ", type, ' ', field, i, " = ", field, "_of(block, ", i, ");\n"));
    return Term(concat(field, i));
  }
  Term word(int i) const { return read("uvec", "word", i); }
  Term head(int i) const { return read("uvec", "head", i); }
  Term half(int i) const { return read("vec", "scale", i); }
  static Term to_float(const Term& lanes) { return call("to_float", lanes); }
  static Term from_half(const Term& lanes) { return call("from_half", lanes); }
  static Term gather(const std::uint32_t* /*book*/, const Term& indices) {
    return call("gather", indices);
  }
  static Term look_up(const std::int8_t (&/*table*/)[16], const Term& indices) {
    return call("look_up", indices);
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
    const Block block;
    std::string body;
    for (int i = 0; i < 8; ++i)
      body += concat("    out->codes[", i, "] = ", format.codes(block, g, i).text, ";\n");
    for (int i = 0; i < parts; ++i) {
      body += concat("    out->scales[", i, "] = ", format.scale(block, g * parts + i).text, ";\n");
      body += concat("    out->mins[", i, "] = ",
                     format.min != nullptr ? format.min(block, g * parts + i).text
                                           : concat("out->scales[", i, "] * ZERO"),
                     ";\n");
    }
    text += g == 0 ? "  default: {\n" : concat("  case ", 32 * g, ": {\n");
    for (const std::string& line : block.declarations) text += line;
    text += body + "  } break;\n";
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
