// What the plug-in takes from its host: types, and threads.
#pragma once

#include <ggml-backend-impl.h>

#include <cliffless/dtype.hpp>
#include <cstdio>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "io/gguf.hpp"
#include "platform/openmp_team.hpp"

namespace cliffless::ggml {

/// For the types that weights may have.
inline std::optional<DType> dtype_of(const ggml_tensor& tensor) {
  const std::optional<DType> dtype = gguf_dtype(tensor.type);
  return dtype && (is_quantized(*dtype) || (is_real(*dtype) && *dtype != DType::f64))
             ? dtype
             : std::nullopt;
}

inline OpenMpTeam team_of(int threads) {
  static const OpenMpTeam::Runtime kRuntime = [] {
    for (const char* name : {"libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so"}) {
      if (const OpenMpTeam::Runtime found = OpenMpTeam::runtime_of(name)) return found;
    }
    return OpenMpTeam::runtime_of(nullptr);
  }();
  return {kRuntime, threads};
}

inline void report(const char* name, const std::exception& error) {
  std::fprintf(stderr, "cliffless: %s: %s\n", printable(name).c_str(), error.what());
}

}  // namespace cliffless::ggml
