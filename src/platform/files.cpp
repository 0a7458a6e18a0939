#include "platform/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/text.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* what, const fs::path& path, int error = errno) {
  throw fs::filesystem_error(what, path, std::error_code(error, std::generic_category()));
}

bool write_all(int file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    contents.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

constexpr std::string_view kDraftEnd = ".part";

/// Whether `path` is still the name of the open file.
bool is_named(const Descriptor& file, const fs::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.get(), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

/// A draft is locked for as long as its writer lives.
Descriptor open_draft(const fs::path& path) {
  for (;;) {
    Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    // Another writer may have removed it before it was locked.
    if (file.get() < 0 || flock(file.get(), LOCK_EX) != 0 || is_named(file, path)) return file;
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor lock_file(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (file.get() < 0) fail("cannot write", path);
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail("cannot lock", path);
  }
  return file;
}

void remove_abandoned_drafts(const fs::path& path) {
  std::error_code ignored;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), ignored);
  for (const fs::path& draft : fs::directory_iterator(target.parent_path(), ignored)) {
    const std::string writer = draft.stem().extension();
    if (draft.extension() != kDraftEnd || draft.stem().stem() != target.filename() ||
        writer.empty() || !parse_number(writer.substr(1)))
      continue;
    const Descriptor file(open(draft.c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0 && is_named(file, draft)) unlink(draft.c_str());
  }
}

void replace_file(const fs::path& path, std::string_view contents) {
  // A pipe or a device cannot be replaced.
  if (fs::is_other(path)) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.get() < 0 || !write_all(file.get(), contents)) fail("cannot write", path);
    return;
  }
  remove_abandoned_drafts(path);
  const fs::path target = fs::weakly_canonical(path);
  const std::string draft = concat(target.string(), '.', gettid(), kDraftEnd);
  const Descriptor file = open_draft(draft);
  if (file.get() < 0 || !write_all(file.get(), contents) || fsync(file.get()) != 0 ||
      rename(draft.c_str(), target.c_str()) != 0) {
    const int error = errno;
    unlink(draft.c_str());
    fail("cannot write", path, error);
  }
}

}  // namespace cliffless
