#include "gpu/opencl/programs.hpp"

#include "gpu/binary_cache.hpp"

namespace cliffless::gpu::opencl {
namespace {

/// Without -w, some drivers print a count of warnings.
constexpr const char* kOptions = "-cl-std=CL1.2 -w";
constexpr std::size_t kMostLog = 1500;

}  // namespace

Programs::Programs(Object context, Object device, const DeviceInfo& info)
    : device_(device), info_(info) {
  check(cl().RetainContext(context), info, "keep a context");
  context_ = own(context, cl().ReleaseContext);
}

void Programs::with_kernel(const Program& program, FunctionRef<void(Object)> use) {
  std::unique_lock lock(mutex_);
  Built& built = built_[program.key()];
  lock.unlock();
  lock = std::unique_lock(built.mutex);
  if (!built.kernel) build(program, built);
  if (built.most_threads > 0 && program.threads > built.most_threads) {
    throw GroupTooLarge(concat(info_.title(), " cannot launch ", program.name, ": its groups take ",
                               built.most_threads, " threads, not ", program.threads),
                        built.most_threads);
  }
  use(built.kernel.get());
}

void Programs::build(const Program& program, Built& built) const {
  const std::string source = source_of(program, Device::Kind::opencl);
  const std::string_view name = program.name;
  Status status = 0;
  const auto finish = [&](Object made) {
    built.program = own(made, cl().ReleaseProgram);
    if (status == 0) status = cl().BuildProgram(made, 1, &device_, kOptions, nullptr, nullptr);
    Object kernel =
        status == 0 ? cl().CreateKernel(made, program.function().c_str(), &status) : nullptr;
    if (status == 0) built.kernel = own(kernel, cl().ReleaseKernel);
    return status == 0;
  };
  const auto load = [&](std::string_view binary) {
    const char* bytes = binary.data();
    const Size size = binary.size();
    return finish(
        cl().CreateProgramWithBinary(context_.get(), 1, &device_, &size, &bytes, nullptr, &status));
  };
  const auto compile = [&] {
    const char* text = source.c_str();
    if (finish(cl().CreateProgramWithSource(context_.get(), 1, &text, nullptr, &status))) return;
    const std::string log =
        ask_text(cl().GetProgramBuildInfo, built.program.get(), device_, PROGRAM_BUILD_LOG);
    check(status, info_, "build ", name, log.empty() ? "" : " (" + log.substr(0, kMostLog) + ')');
  };
  const auto binary = [&] { return binary_of(built.program.get()); };
  build_cached(info_, name, kOptions, source, {load, compile, binary});
  built.most_threads = static_cast<Index>(
      ask<Size>(cl().GetKernelWorkGroupInfo, built.kernel.get(), device_, KERNEL_WORK_GROUP_SIZE));
}

std::string Programs::binary_of(Object program) const {
  // There is an answer for each of the context's devices, and some drivers fill in all of them.
  const auto devices = ask_all<Object>(cl().GetProgramInfo, program, PROGRAM_DEVICES);
  const auto sizes = ask_all<Size>(cl().GetProgramInfo, program, PROGRAM_BINARY_SIZES);
  const std::size_t ours = std::ranges::find(devices, device_) - devices.begin();
  if (ours >= devices.size() || sizes.size() != devices.size()) return "";
  std::vector<std::string> binaries(sizes.size());
  std::vector<char*> places(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) places[i] = binaries[i].append(sizes[i], 0).data();
  const Status status = cl().GetProgramInfo(program, PROGRAM_BINARIES,
                                            places.size() * sizeof(char*), places.data(), nullptr);
  return status == 0 ? binaries[ours] : "";
}

}  // namespace cliffless::gpu::opencl
