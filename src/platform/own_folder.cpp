#include "platform/own_folder.hpp"

#include <dlfcn.h>
#include <link.h>

namespace cliffless {

std::filesystem::path own_folder() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  // The program itself has no name there.
  const char* file = object != nullptr && *object->l_name != 0 ? object->l_name : "/proc/self/exe";
  std::error_code ignored;
  return std::filesystem::canonical(file, ignored).parent_path();
}

}  // namespace cliffless
