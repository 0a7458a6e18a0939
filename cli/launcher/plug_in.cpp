#include "plug_in.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <set>

#include "core/text.hpp"
#include "installation.hpp"
#include "platform/files.hpp"
#include "platform/settings.hpp"

namespace cliffless::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCurrent = "current.so";

std::string contents_of(const fs::path& file) { return concat(std::ifstream(file).rdbuf()); }

std::string hash_of(const std::string& text) {
  return concat(std::hex, std::hash<std::string>()(text));
}

std::set<fs::path> files_in(const fs::path& folder, const char* extension) {
  std::set<fs::path> files;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() == extension) files.insert(file.path());
  }
  return files;
}

/// A plug-in calls the library's internals, so each installation of that has its own folder.
fs::path folder_for(const fs::path& library) {
  const auto written = fs::last_write_time(library).time_since_epoch().count();
  return fs::absolute(settings().cache_folder) / "plug-ins" /
         hash_of(concat(library.string(), ' ', written));
}

/// As the host's ggml_version() starts.
std::string version_of(const fs::path& ggml) {
  const std::string text = contents_of(ggml / "CMakeLists.txt");
  std::string version;
  for (const char* part : {"MAJOR", "MINOR", "PATCH"}) {
    const std::string setting = concat("set(GGML_VERSION_", part, ' ');
    const std::size_t at = text.find(setting);
    if (at == std::string::npos)
      refuse("plug-in: ", (ggml / "CMakeLists.txt").string(), " does not give ggml's version");
    version += concat(version.empty() ? "" : ".", std::stoi(text.substr(at + setting.size())));
  }
  return version;
}

void compile(const fs::path& ggml, const fs::path& library, const fs::path& output) {
  const char* chosen = std::getenv("CXX");
  std::vector<std::string> words;
  for (const std::string_view word :
       split(chosen != nullptr && *chosen != 0 ? chosen : "c++", ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  words.insert(
      words.end(),
      {"-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-shared", "-pthread",
       "-DCLIFFLESS_GGML_VERSION=\"" + version_of(ggml) + '"', "-I", installed_headers(), "-I",
       installed_sources(), "-isystem", ggml / "include", "-isystem", ggml / "src", "-o", output});
  for (const fs::path& source : files_in(installed_sources() / "ggml", ".cpp"))
    words.push_back(source);
  words.insert(words.end(), {library, "-ldl", "-Wl,-z,defs,-z,nodelete", "-Xlinker",
                             "-rpath=" + library.parent_path().string()});
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t compiler = 0;
  if (const int error =
          posix_spawnp(&compiler, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    refuse("plug-in: cannot start ", words[0], ": ", std::strerror(error),
           ". Install a C++20 compiler such as g++, or name one in CXX");
  }
  int status = 0;
  if (waitpid(compiler, &status, 0) != compiler || status != 0)
    refuse("plug-in: ", words[0], " failed. The llama.cpp may be newer than this cliffless knows");
}

}  // namespace

fs::path plug_in_for(const fs::path& tree) {
  const fs::path ggml = fs::absolute(tree) / "ggml";
  if (!fs::exists(ggml / "src/ggml-backend-impl.h")) {
    refuse("plug-in: ", tree.string(),
           " is not a source tree of llama.cpp: it has no ggml/src/ggml-backend-impl.h");
  }
  if (contents_of(ggml / "include/ggml.h").find("GGML_TENSOR_FLAG_COMPUTE") == std::string::npos) {
    refuse("plug-in: the llama.cpp in ", tree.string(),
           " is too old; it needs one as new as that of llama-cpp-python 0.3.17");
  }
  const fs::path library = installed_library("cliffless");
  if (library.empty() || !fs::exists(installed_sources() / "ggml"))
    refuse("plug-in: this command has not been installed. In a checkout, use scripts/build-ggml");
  if (settings().cache_folder.empty())
    refuse("plug-in: there is no cache folder to keep it in; set CLIFFLESS_CACHE_DIR");

  std::string headers = version_of(ggml);
  for (const char* folder : {"include", "src"}) {
    for (const fs::path& header : files_in(ggml / folder, ".h")) headers += contents_of(header);
  }
  const fs::path folder = folder_for(library);
  fs::path plug_in = folder / ("libcliffless_ggml-" + hash_of(headers) + ".so");
  fs::create_directories(folder);
  const Descriptor lock = lock_file(folder / "lock");
  const fs::path draft = folder / "draft";
  fs::remove(draft);
  if (!fs::exists(plug_in)) {
    std::cerr << "cliffless: compiling the plug-in for " << printable(tree.string()) << '\n';
    compile(ggml, library, draft);
    fs::rename(draft, plug_in);
  }
  fs::create_symlink(plug_in.filename(), draft);
  fs::rename(draft, folder / kCurrent);
  return plug_in;
}

fs::path current_plug_in() {
  if (const fs::path library = installed_library("cliffless");
      !library.empty() && !settings().cache_folder.empty()) {
    std::error_code absent;
    if (fs::path own = fs::canonical(folder_for(library) / kCurrent, absent); !absent) return own;
  }
  return installed_library("cliffless_ggml");
}

}  // namespace cliffless::cli
