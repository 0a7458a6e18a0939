// Plots as SVG, each of which can stand in a file of its own.
#pragma once

#include <string>
#include <vector>

namespace cliffless::cli {

/// Text as HTML or SVG holds it.
std::string escaped(std::string_view text);

struct Plot {
  enum class Ring { none, vector_step, cliff };
  struct Mark {
    double x;
    double y;
    /// Shown when the pointer rests on it.
    std::string label;
    Ring ring = Ring::none;
  };
  struct Curve {
    std::string name;
    std::vector<Mark> marks;
    bool joined = true;
  };

  std::string title;
  std::string x_label;
  std::string y_label;
  /// The x axis is always logarithmic.
  bool log_y = false;
  std::vector<Curve> curves;
};

std::string to_svg(const Plot& plot);

}  // namespace cliffless::cli
