#include "platform/settings.hpp"

#include <atomic>
#include <cliffless/options.hpp>
#include <cstdlib>

#include "core/lazy.hpp"
#include "core/text.hpp"
#include "platform/cores.hpp"
#include "platform/gang.hpp"
#include "platform/topology.hpp"

namespace cliffless {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// What other libraries are told, in OpenBLAS's order. These variables are not ours to refuse.
std::optional<int> hosts_threads() {
  for (const char* name : {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"}) {
    // It reads the first of a list such as "4,2", which is for the outermost level.
    const long count = std::strtol(std::string(variable(name)).c_str(), nullptr, 10);
    if (count > 0) return static_cast<int>(std::min<long>(count, kMaxThreads));
  }
  return std::nullopt;
}

Settings read_settings() {
  Settings result;
  result.cores = result.threads = usable_cores(topology().cores, "/");
  if (const auto text = variable("CLIFFLESS_NUM_THREADS"); !text.empty()) {
    const int count = parse_number<int>(text).value_or(-1);
    if (count < 0 || count > kMaxThreads) {
      refuse("CLIFFLESS_NUM_THREADS is '", text, "'; use 1 to ", kMaxThreads, ", or 0 for all");
    }
    if (count > 0) result.threads = count;
  } else if (const auto count = hosts_threads()) {
    result.threads = usable_cores(std::min(*count, topology().cpus), "/");
  }
  if (const auto text = variable("CLIFFLESS_MAX_ISA"); !text.empty()) {
    try {
      result.max_isa = parse_isa(text);
    } catch (const std::invalid_argument& error) {
      refuse("CLIFFLESS_MAX_ISA: ", error.what());
    }
  }
  result.deference = deference_to_host();
  const auto verbose = variable("CLIFFLESS_VERBOSE");
  result.verbose = !verbose.empty() && verbose != "0";
  if (const auto folder = variable("CLIFFLESS_CACHE_DIR"); !folder.empty()) {
    std::error_code ignored;
    result.cache_folder = std::filesystem::absolute(folder, ignored);
  } else if (variable("XDG_CACHE_HOME").starts_with('/')) {
    result.cache_folder = concat(variable("XDG_CACHE_HOME"), "/cliffless");
  } else if (!variable("HOME").empty()) {
    result.cache_folder = concat(variable("HOME"), "/.cache/cliffless");
  }
  result.cuda_folder = variable("CLIFFLESS_CUDA_PATH");
  result.cuda_home = variable("CUDA_HOME").empty() ? "/usr/local/cuda" : variable("CUDA_HOME");
  return result;
}

constinit Lazy<Settings> the_settings;
constinit std::atomic<int> chosen_threads{0};

}  // namespace

const Settings& settings() { return the_settings.get(read_settings); }

int default_threads() {
  const int chosen = chosen_threads.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : settings().threads;
}

bool has_chosen_threads() { return chosen_threads.load(std::memory_order_relaxed) > 0; }

void set_default_threads(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    refuse("set_default_threads: threads is ", threads, "; use 1 to ", kMaxThreads,
           ", or 0 for the default");
  }
  chosen_threads.store(threads, std::memory_order_relaxed);
}

std::string_view version() { return CLIFFLESS_VERSION; }

}  // namespace cliffless
