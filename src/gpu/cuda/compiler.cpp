#include "gpu/cuda/compiler.hpp"

#include <cstdio>

#include "gpu/binary_cache.hpp"
#include "gpu/cuda/context.hpp"
#include "platform/settings.hpp"

namespace cliffless::gpu::cuda {
namespace {

/// Only what the source asks for is fused. The warnings are of what a plan leaves unused.
constexpr const char* kOptions =
    "--std=c++17 --fmad=false -default-device --diag-suppress=128,177,550 "
    "--ptxas-options=--warn-on-spills";
constexpr std::size_t kMostLog = 1500;

std::string fetch(Object program, Status (*size_of)(Object, Size*), Status (*get)(Object, char*)) {
  Size size = 0;
  if (size_of(program, &size) != 0) return "";
  std::string bytes(size, 0);
  return get(program, bytes.data()) == 0 ? bytes : "";
}

struct Compiled {
  /// A CUBIN, or PTX.
  std::string image;
  std::string log;
};

Compiled run_nvrtc(const DeviceInfo& device, const std::string& name, const std::string& source,
                   const std::string& options) {
  const std::vector<std::string_view> parts = split(options, ' ');
  const std::vector<std::string> words(parts.begin(), parts.end());
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  Object program = nullptr;
  Status status =
      nvrtc().CreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr);
  const Handle held(program, [](Object made) { nvrtc().DestroyProgram(&made); });
  if (status == 0) status = nvrtc().CompileProgram(program, std::ssize(words), pointers.data());
  const std::string log = fetch(program, nvrtc().GetProgramLogSize, nvrtc().GetProgramLog);
  if (status != 0) {
    throw DeviceError(concat(device.title(), " cannot build ", name, " (",
                             log.substr(0, kMostLog).c_str(), "): NVRTC error ", status));
  }
  const bool is_virtual = words[0].find("compute_") != std::string::npos;
  return {is_virtual ? fetch(program, nvrtc().GetPTXSize, nvrtc().GetPTX)
                     : fetch(program, nvrtc().GetCUBINSize, nvrtc().GetCUBIN),
          log};
}

/// The assembler picks how many groups should fit in a multiprocessor, and may spill to keep to
/// that. Then it is told that one will do.
std::string image_of(const DeviceInfo& device, const std::string& name, const std::string& source,
                     const std::string& options) {
  Compiled compiled = run_nvrtc(device, name, source, options);
  if (compiled.log.find("spill") != std::string::npos)
    compiled = run_nvrtc(device, name, source, options + " -DALL_REGISTERS");
  if (settings().verbose) std::fputs(compiled.log.c_str(), stderr);
  return std::move(compiled.image);
}

}  // namespace

Object build(const DeviceInfo& device, const Program& program) {
  const std::string name(program.name);
  const std::string source = source_of(program, Device::Kind::cuda);
  const int architecture = nvrtc().architecture_for(static_cast<int>(device.cuda.capability));
  // A hit in NVRTC's own cache has no log, and so would hide a spill.
  const std::string options =
      concat("--gpu-architecture=", architecture == device.cuda.capability ? "sm_" : "compute_",
             architecture, ' ', kOptions, nvrtc().version >= 12090 ? " --no-cache" : "");
  std::string image;
  Object function = nullptr;
  const auto load_image = [&] {
    Object module = nullptr;
    const Status status = cu().ModuleLoadData(&module, image.data());
    return status != 0 ? status
                       : cu().ModuleGetFunction(&function, module, program.function().c_str());
  };
  const auto load = [&](std::string_view binary) {
    image = binary;
    return load_image() == 0;
  };
  const auto compile = [&] {
    image = image_of(device, name, source, options);
    check(load_image(), device, "load ", name);
  };
  const auto binary = [&] { return image; };
  build_cached(device, name, options, source, {load, compile, binary});
  return function;
}

}  // namespace cliffless::gpu::cuda
