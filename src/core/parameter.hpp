#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "core/arithmetic.hpp"

namespace cliffless {

namespace cpu {
struct Blocking;
}

/// One of the numbers in a kernel's plans: its values, how the tuner varies it, and where it goes.
struct Parameter {
  enum class Kind : std::uint8_t {
    /// The tuner keeps to the values that the kernel's own candidates have.
    offered,
    /// 0 or 1, and it tries both.
    flag,
    /// 0 or 1, and the others mean something else under each: values from the two are never mixed.
    orientation,
    /// A cache block. It also tries smaller and larger multiples of `unit`.
    block,
  };
  using Field = Index cpu::Blocking::*;
  using Choices = std::array<Index, 11>;

  static constexpr Parameter range(std::string_view name, Index least, Index most,
                                   Field field = nullptr) {
    return {name, Kind::offered, least, most, 1, field};
  }
  static constexpr Parameter flag(std::string_view name, Field field = nullptr) {
    Parameter parameter{name, Kind::flag, 0, 1, 1, field};
    parameter.listed = {0, 1};
    return parameter;
  }
  static constexpr Parameter orientation(std::string_view name, Field field) {
    return {name, Kind::orientation, 0, 1, 1, field};
  }
  static constexpr Parameter block(std::string_view name, Index most, Index unit,
                                   Field field = nullptr) {
    return {name, Kind::block, 1, most, unit, field};
  }
  /// For a device's kernel, which is compiled for each of a few ascending values.
  constexpr Parameter(std::string_view own_name, const Choices& values,
                      std::string_view own_macro = {})
      : name(own_name),
        least(values[0]),
        most(std::ranges::max(values)),
        listed(values),
        macro(own_macro) {}

  /// All the values of a device's parameter.
  constexpr std::span<const Index> choices() const {
    return {listed.begin(), std::ranges::max_element(listed) + 1};
  }

  std::string_view name;
  Kind kind = Kind::offered;
  Index least;
  Index most;
  Index unit = 1;
  Choices listed{};
  /// Of a product on the CPU: where its driver finds the value.
  Field field = nullptr;
  /// On a device: its macro in the source, if that is not its name. "-" takes effect on the host.
  std::string_view macro;

 private:
  constexpr Parameter(std::string_view own_name, Kind own_kind, Index from, Index to, Index step,
                      Field place)
      : name(own_name), kind(own_kind), least(from), most(to), unit(step), field(place) {}
};

}  // namespace cliffless
