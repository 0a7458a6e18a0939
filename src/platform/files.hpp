// Small files that processes share. Failures throw std::filesystem::filesystem_error.
#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

namespace cliffless {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

/// Holds the lock on a file, which it makes if need be, until the result is destroyed.
Descriptor lock_file(const std::filesystem::path& path);

/// Readers see all of the old contents or all of the new, even after a crash. They are first
/// written to a draft, PATH.NUMBER.part.
void replace_file(const std::filesystem::path& path, std::string_view contents);

/// Those that killed writers of `path` have left. `replace_file` does this too.
void remove_abandoned_drafts(const std::filesystem::path& path);

}  // namespace cliffless
