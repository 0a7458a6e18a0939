// A kernel's source, specialised at run time, and what a launch gives it.
#pragma once

#include <array>
#include <cliffless/view.hpp>
#include <string>
#include <string_view>

#include "core/arithmetic.hpp"

namespace cliffless::gpu {

#include "gpu/kernels/call.h"

struct Program {
  struct Setting {
    /// A macro's, in any case: the source has it in capitals.
    std::string_view name;
    Index value;
  };

  static constexpr int kMostSettings = 24;
  /// What tells programs apart.
  using Key = std::pair<std::string_view, std::array<Index, kMostSettings + 1>>;

  /// It is kept for good.
  std::string_view name;
  /// It may include the files of kernels/, where "NAME.*" is that of the back end's language, and
  /// these that are written for it: "types.h", "exponential.h", and "format.h" for TYPE_B.
  std::string_view text;
  /// Programs of one name have the same text and the same settings, in the same order. Those
  /// that are spare have no name.
  std::array<Setting, kMostSettings> settings{};
  /// In a group.
  Index threads = 1;

  /// Adds a setting, or changes it.
  void set(std::string_view macro, Index value);
  /// Of a setting that it has.
  Index value_of(std::string_view macro) const;
  Key key() const;
  std::string function() const { return "cliffless_" + std::string(name); }
};

/// All of it, with the settings as macros.
std::string source_of(const Program& program, Device::Kind kind);

/// A file of kernels/, from the copy that is built into the library.
std::string_view kernel_file(std::string_view name);

// The least that an OpenCL device must take.
static_assert(sizeof(Call) + 8 * sizeof(void*) <= 1024);

struct Launch {
  /// A, B, C, the addend, those of Call::more, and a workspace. Any may be null.
  std::array<const void*, 8> memory{};
  Call call{};
  Index groups = 0;
};

}  // namespace cliffless::gpu
