#include <algorithm>

#include "gpu/program.hpp"

namespace cliffless::gpu {
namespace {

struct File {
  std::string_view name;
  std::string_view text;
};
constexpr File kFiles[] = {
#include "kernel_files.inc"
};

}  // namespace

std::string_view kernel_file(std::string_view name) {
  const File* file = std::ranges::find(kFiles, name, &File::name);
  return file != std::end(kFiles) ? file->text : "#error there is no such file";
}

}  // namespace cliffless::gpu
