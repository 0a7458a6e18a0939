#include "gpu/binary_cache.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <fstream>

#include "core/text.hpp"
#include "platform/files.hpp"
#include "platform/settings.hpp"

namespace cliffless::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kDigits = 16;

std::string hash_of(std::string_view bytes) {
  const std::string digits = concat(std::hex, std::hash<std::string_view>()(bytes));
  return std::string(kDigits - digits.size(), '0') + digits;
}

/// An entry is its whole key, the binary's hash, and the binary.
std::optional<std::string> stored_binary(const fs::path& file, const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string_view entry = contents.view();
  if (!entry.starts_with(key) || entry.size() <= key.size() + kDigits) return std::nullopt;
  const std::string_view binary = entry.substr(key.size() + kDigits);
  if (entry.substr(key.size(), kDigits) != hash_of(binary)) return std::nullopt;
  return std::string(binary);
}

void store(const fs::path& file, const std::string& key, const Compiler& compiler) try {
  fs::create_directories(file.parent_path());
  // Asking for the binary can take as long as compiling did.
  if (access(file.parent_path().c_str(), W_OK) != 0) return;
  const std::string binary = compiler.binary();
  if (!binary.empty()) replace_file(file, key + hash_of(binary) + binary);
} catch (const fs::filesystem_error&) {
  return;  // The next process compiles again.
}

/// Once in a process, and only to a person: compiling can take seconds.
void announce_compiling(const DeviceInfo& device) {
  static constinit std::atomic_flag announced;
  if (announced.test_and_set() || isatty(STDERR_FILENO) == 0) return;
  const fs::path& folder = settings().cache_folder;
  const std::string kept = folder.empty() ? "" : ", and kept in " + printable(folder.string());
  std::fputs(concat("cliffless: compiling kernels for ", device.title(),
                    ". Each is compiled when it is first used", kept, ".\n")
                 .c_str(),
             stderr);
}

}  // namespace

void build_cached(const DeviceInfo& device, std::string_view name, std::string_view options,
                  std::string_view source, const Compiler& compiler) {
  const std::string key = concat("cliffless program, version 1\n", device.name.model, '\n',
                                 device.driver, '\n', options, '\n', source, '\0');
  const fs::path& folder = settings().cache_folder;
  const fs::path file = folder / "programs" / concat(name, '-', hash_of(key));
  const auto binary = folder.empty() ? std::nullopt : stored_binary(file, key);
  const bool loaded = binary && compiler.load(*binary);
  if (!loaded) {
    announce_compiling(device);
    compiler.compile();
    if (!folder.empty()) store(file, key, compiler);
  }
  if (settings().verbose) {
    std::fputs(
        concat("cliffless: ", loaded ? "loaded " : "compiled ", name, " for ", device.title(), '\n')
            .c_str(),
        stderr);
  }
}

}  // namespace cliffless::gpu
