#include "launcher.hpp"

#include <unistd.h>

#include <cstring>
#include <iostream>

#include "core/text.hpp"
#include "installation.hpp"
#include "plug_in.hpp"

namespace cliffless::cli {
namespace {

namespace fs = std::filesystem;

/// What the list has already comes first: a sanitizer's runtime must.
void append_to(const char* variable, const std::string& entry) {
  const char* old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != 0 ? concat(old, ':', entry) : entry).c_str(), 1);
}

void preload(const fs::path& library) {
  const std::string& path = library.native();
  if (path.find_first_of(":;") != std::string::npos)
    refuse("run: Linux cannot preload ", path, ", since its path has a colon or a semicolon");
  if (path.find(' ') == std::string::npos) return append_to("LD_PRELOAD", path);
  // A space separates the entries of LD_PRELOAD, but not those of the search path.
  append_to("LD_LIBRARY_PATH", library.parent_path());
  append_to("LD_PRELOAD", library.filename());
}

int run(std::span<char*> program) {
  if (!program.empty() && std::string_view(program[0]) == "--") {
    program = program.subspan(1);
  } else if (!program.empty() && *program[0] == '-') {
    refuse("run takes no option ", program[0], "; use: cliffless run -- PROGRAM [ARGUMENT]...");
  }
  if (program.empty()) refuse("run needs a program: cliffless run -- PROGRAM [ARGUMENT]...");
  const fs::path drop_in = installed_library("cliffless_blas");
  if (drop_in.empty()) refuse("run: libcliffless_blas.so was not built; turn CLIFFLESS_BLAS on");
  preload(drop_in);
  if (const fs::path plug_in = current_plug_in();
      !plug_in.empty() && std::getenv("GGML_BACKEND_PATH") == nullptr) {
    // Programs that have ggml's CPU back end linked in may never read the variable.
    setenv("GGML_BACKEND_PATH", plug_in.c_str(), 1);
    preload(plug_in);
  }
  execvp(program[0], program.data());
  const int error = errno;
  std::cerr << "cliffless: cannot start " << printable(program[0]) << ": " << std::strerror(error)
            << '\n';
  return error == ENOENT ? 127 : 126;  // As a shell does.
}

int build(std::span<char*> arguments) {
  if (arguments.size() != 1) {
    refuse(
        "plug-in takes one folder, the source tree that your llama.cpp was built from. The "
        "Python package's command takes none for the installed llama-cpp-python");
  }
  std::cout << plug_in_for(arguments[0]).native() << '\n';
  return 0;
}

}  // namespace

std::optional<int> launch(std::span<char*> arguments) {
  const std::string_view name = arguments.empty() ? "" : arguments[0];
  if (name != "run" && name != "plug-in") return std::nullopt;
  if (const std::string_view first = arguments.size() > 1 ? arguments[1] : "";
      first != "-h" && first != "--help")
    return (name == "run" ? run : build)(arguments.subspan(1));
  if (name == "run") {
    std::cout << kRunSummary << "\nUsage: cliffless run -- PROGRAM [ARGUMENT]...\n";
  } else {
    std::cout << kPlugInSummary << "\nUsage: cliffless plug-in [TREE]\n\n"
              << "TREE is the source tree that your llama.cpp was built from. Without it, the\n"
              << "Python package's command builds for the installed llama-cpp-python.\n";
  }
  return 0;
}

}  // namespace cliffless::cli
