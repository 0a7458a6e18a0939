// NVRTC, by the host's compiler: a "CUBIN" is a shared library. A misaligned access traps, as it
// would on a GPU.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int kInvalidOption = 5;
constexpr int kCompilationFailed = 6;

struct Program {
  std::string source;
  std::string log{};
  std::string binary{};
  bool is_virtual = false;
};

/// A copy of this library in a folder named as "13.4" is that version, and knows no card after
/// sm_80.
int older_minor() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(older_minor), &self);
  const char* folder = std::strstr(self.dli_fname, "/13.");
  return folder != nullptr ? static_cast<int>(std::strtol(folder + 4, nullptr, 10)) : -1;
}

std::vector<int> architectures() {
  return older_minor() < 0 ? std::vector{75, 80, 90} : std::vector{75, 80};
}

/// One with no name in any folder.
class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  std::string path() const {
    return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(descriptor_);
  }
  std::string contents() const {
    std::ostringstream all;
    all << std::ifstream(path(), std::ios::binary).rdbuf();
    return all.str();
  }

 private:
  int descriptor_ = memfd_create("nvrtc", MFD_CLOEXEC);
};

int size_of(const std::string& bytes, std::size_t* size) {
  *size = bytes.size() + 1;
  return 0;
}

int copy(const std::string& bytes, char* to) {
  to[bytes.copy(to, bytes.size())] = 0;
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = older_minor() < 0 ? 99 : older_minor();
  return 0;
}

int nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(architectures().size());
  return 0;
}
int nvrtcGetSupportedArchs(int* known) {
  std::ranges::copy(architectures(), known);
  return 0;
}

int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/, int /*headers*/,
                       const char* const* /*texts*/, const char* const* /*names*/) {
  *program = new Program{source};
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int /*count*/, const char* const* options) {
  const std::string target = options[0];
  const int architecture = std::stoi(target.substr(target.find('_') + 1));
  if (std::ranges::count(architectures(), architecture) == 0) return kInvalidOption;
  program->is_virtual = target.find("compute_") != std::string::npos;
  const File source;
  const File binary;
  const File log;
  std::ofstream(source.path())
      << "#define ARCHITECTURE " << architecture << "\n#include \"" PRELUDE "\"\n"
      << program->source
      << "extern \"C\" __attribute__((visibility(\"default\"))) const emulated::Kernel kernel =\n"
         "    emulated::kernel_of<KERNEL_NAME>(KERNEL_NAME, THREADS);\n";
  const std::string command =
      COMPILER
      " -std=c++17 -Og -w -pipe -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions"
      " -fno-strict-aliasing -ffp-contract=off -fsanitize=alignment,bounds"
      " -fsanitize-undefined-trap-on-error -x c++ " +
      source.path() + " -x none '" DRIVER "' -lm -lc -o " + binary.path() + " 2>" + log.path();
  // NOLINTNEXTLINE(bugprone-command-processor)
  const int status = std::system(command.c_str());
  program->log = log.contents();
  program->binary = binary.contents();
  return status == 0 ? 0 : kCompilationFailed;
}

int nvrtcGetProgramLogSize(Program* program, std::size_t* size) {
  return size_of(program->log, size);
}
int nvrtcGetProgramLog(Program* program, char* log) { return copy(program->log, log); }
int nvrtcGetCUBINSize(Program* program, std::size_t* size) {
  return size_of(program->is_virtual ? "" : program->binary, size);
}
int nvrtcGetCUBIN(Program* program, char* cubin) {
  return copy(program->is_virtual ? "" : program->binary, cubin);
}
int nvrtcGetPTXSize(Program* program, std::size_t* size) {
  return size_of("// PTX \n" + program->binary, size);
}
int nvrtcGetPTX(Program* program, char* ptx) { return copy("// PTX \n" + program->binary, ptx); }
}
