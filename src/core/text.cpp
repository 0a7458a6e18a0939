#include "core/text.hpp"

namespace cliffless {

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (int axis = 0; axis < dims.size(); ++axis) out << (axis > 0 ? ", " : "") << dims[axis];
  return out << (dims.size() == 1 ? ",)" : ")");
}

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  unsigned char previous = 0;
  for (const unsigned char c : text) {
    const bool c1_control = previous == 0xC2 && c >= 0x80 && c < 0xA0;
    if (c1_control) result.pop_back();
    if (c < 0x20 || c == 0x7F || c1_control) {
      result += {'\\', 'x', kDigits[c / 16], kDigits[c % 16]};
    } else {
      result += static_cast<char>(c);
    }
    previous = c;
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const std::size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

}  // namespace cliffless
