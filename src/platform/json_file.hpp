#pragma once

#include <cliffless/model.hpp>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/text.hpp"

namespace cliffless {

/// Reads a file of at most `most_bytes`, nested at most 16 deep. Throws FormatError or
/// std::filesystem::filesystem_error, which name it.
inline nlohmann::ordered_json read_json(const std::filesystem::path& path, std::size_t most_bytes) {
  const auto fail = [&](const auto&... parts) {
    throw FormatError(cliffless::concat(path.string(), ": ", parts...));
  };
  if (std::filesystem::is_directory(path)) fail("it is a folder");
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw std::filesystem::filesystem_error("cannot read", path, {errno, std::generic_category()});
  std::string text;
  for (std::array<char, 4096> piece; file.read(piece.data(), piece.size()).gcount() > 0;) {
    if (text.append(piece.data(), file.gcount()).size() > most_bytes)
      fail("it is larger than ", most_bytes >> 20, " MB");
  }
  try {
    return nlohmann::ordered_json::parse(text,
                                         [&](int depth, auto /*event*/, const auto& /*value*/) {
                                           if (depth > 16) fail("it is nested more than 16 deep");
                                           return true;
                                         });
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    const std::size_t start = what.find("] ") + 2;
    throw FormatError(cliffless::concat(
        path.string(), ": it is not JSON: ", what.substr(start, what.find("; last read") - start)));
  }
}

}  // namespace cliffless
