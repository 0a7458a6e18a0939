// NVRTC, by the host's compiler: a "CUBIN" is a shared library. A misaligned access traps, as it
// would on a GPU.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace {

constexpr int kCompilationFailed = 6;

struct Program {
  std::string source;
  std::string log{};
  std::string binary{};
};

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
  *minor = 999;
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
  const File source;
  const File binary;
  const File log;
  std::ofstream(source.path())
      << "#define ARCHITECTURE " << std::string(options[0]).substr(sizeof "--gpu-architecture=sm")
      << "\n#include \"" PRELUDE "\"\n"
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
  return size_of(program->binary, size);
}
int nvrtcGetCUBIN(Program* program, char* cubin) { return copy(program->binary, cubin); }
}
