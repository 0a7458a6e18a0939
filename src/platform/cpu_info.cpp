#include "platform/cpu_info.hpp"

#include <fstream>

#include "core/text.hpp"

namespace cliffless {

DeviceName cpu_identity() {
  std::ifstream info("/proc/cpuinfo");
  std::string model;
  std::string ids;
  std::string vendor;
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string key = line.substr(0, line.find('\t'));
    const std::string value = line.substr(colon + 2);
    if (key == "model name") model = value;
    if (key == "vendor_id" || key == "CPU implementer") vendor = value;
    if (key == "cpu family" || key == "model" || key == "CPU implementer" || key == "CPU part") {
      ids += concat(ids.empty() ? "" : ", ", key, ' ', value);
    }
  }
  return {concat(model.empty() ? "CPU" : model, " (", ids, ')'), ids, vendor};
}

Index cache_bytes(int level) {
  for (int index = 0;; ++index) {
    const std::string folder = concat("/sys/devices/system/cpu/cpu0/cache/index", index, '/');
    int found = 0;
    std::string type;
    Index kibibytes = 0;
    if (!(std::ifstream(folder + "level") >> found)) return 0;
    std::ifstream(folder + "type") >> type;
    std::ifstream(folder + "size") >> kibibytes;
    if (found == level && type != "Instruction") return kibibytes * 1024;
  }
}

}  // namespace cliffless
