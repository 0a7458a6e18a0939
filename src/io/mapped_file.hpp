#pragma once

#include <cliffless/model.hpp>
#include <filesystem>
#include <memory>
#include <string_view>

#include "core/text.hpp"

namespace cliffless {

/// A whole file, mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  /// Throws std::filesystem::filesystem_error, which names the path, or std::bad_alloc if there
  /// is no room to map it.
  explicit MappedFile(const std::filesystem::path& path);

  std::string_view bytes() const { return {data_.get(), size_}; }
  const std::filesystem::path& path() const { return path_; }

  /// Throws FormatError if the file is one of the things that a failed download leaves.
  void refuse_if_not_weights() const;

  /// Throws FormatError unless the file has at least `size` bytes.
  void require(std::uint64_t size, std::string_view for_what) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const char> data_;
  std::size_t size_ = 0;
};

template <class... Parts>
[[noreturn]] void refuse_file(const std::filesystem::path& path, const Parts&... parts) {
  throw FormatError(concat(path.string(), ": ", parts...));
}

}  // namespace cliffless
