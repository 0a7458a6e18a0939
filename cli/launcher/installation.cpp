#include "installation.hpp"

#include "core/text.hpp"
#include "platform/own_folder.hpp"

namespace cliffless::cli {

namespace fs = std::filesystem;

fs::path installed_library(std::string_view name) {
  for (const char* folder : {".", CLIFFLESS_LIBDIR}) {
    fs::path path = (own_folder() / folder / concat("lib", name, ".so")).lexically_normal();
    if (fs::exists(path)) return path;
  }
  return {};
}

fs::path installed_headers() { return own_folder() / CLIFFLESS_INCLUDEDIR; }

fs::path installed_sources() { return own_folder() / CLIFFLESS_DATADIR / "cliffless"; }

}  // namespace cliffless::cli
