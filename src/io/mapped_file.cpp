#include "io/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

namespace cliffless {

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  const auto fail = [&](const char* action) {
    throw std::filesystem::filesystem_error(action, path, {errno, std::generic_category()});
  };
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open");
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor,
                                                                [](const int* d) { close(*d); });
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail("cannot open");
  if (!S_ISREG(status.st_mode)) refuse_file(path, "not a regular file, so it cannot be mapped");
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;
  void* memory = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED && errno == ENOMEM) throw std::bad_alloc();
  if (memory == MAP_FAILED) fail("cannot map");
  data_.reset(static_cast<const char*>(memory),
              [memory, size = size_](const char*) { munmap(memory, size); });
}

void MappedFile::refuse_if_not_weights() const {
  if (size_ == 0)
    refuse_file(path_,
                "the file is empty (0 bytes, where at least 8 are expected); download it again");
  std::string start(bytes().substr(0, 1024));
  if (start.starts_with("PK\3\4")) {
    refuse_file(path_,
                "a zip archive, such as a PyTorch checkpoint; use the model's safetensors file");
  }
  if (start.starts_with(std::string_view("\0\5\x16\7\0\2", 6))) {
    refuse_file(path_,
                "an AppleDouble file, in which macOS keeps another file's attributes; name the "
                "file without ._");
  }
  if (start.substr(0, 8).find('\0') != std::string::npos) return;  // Not text.
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (start.find("version https://git-lfs") != std::string::npos) {
    refuse_file(path_, "a Git LFS pointer, not the weights; run `git lfs pull`");
  }
  if (start.find("<!doctype html") != std::string::npos ||
      start.find("<html") != std::string::npos) {
    refuse_file(
        path_,
        "an HTML web page, not the weights; download the raw file, not the page that shows it");
  }
}

void MappedFile::require(std::uint64_t size, std::string_view for_what) const {
  if (size_ >= size) return;
  refuse_file(path_, "truncated: expected ", size, " bytes for ", for_what, ", but the file has ",
              size_, "; download it again");
}

}  // namespace cliffless
