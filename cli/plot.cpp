#include "plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.hpp"

namespace cliffless::cli {
namespace {

constexpr std::array kColours = {"#1463c4", "#d98500", "#555"};

/// From values to pixels.
class Axis {
 public:
  Axis(bool logarithmic, double first_pixel, double last_pixel)
      : log_(logarithmic), first_(first_pixel), last_(last_pixel) {
    if (!log_) include(0);
  }

  void include(double value) {
    least_ = std::min(least_, scaled(value));
    most_ = std::max(most_, scaled(value));
  }

  double operator()(double value) const {
    return std::lerp(first_, last_, (scaled(value) - least_) / span());
  }

  std::vector<double> ticks() const {
    double step = std::ceil(span() / 7);
    if (!log_) {
      step = std::pow(10, std::floor(std::log10(span() / 2)));
      step *= span() / step > 12 ? 5 : span() / step > 6 ? 2 : 1;
    }
    std::vector<double> values;
    for (double count = std::ceil(least_ / step); count * step <= most_; ++count)
      values.push_back(log_ ? std::exp2(count * step) : count * step);
    return values;
  }

 private:
  double scaled(double value) const { return log_ ? std::log2(value) : value; }
  double span() const { return most_ > least_ ? most_ - least_ : 1; }

  bool log_;
  double first_;
  double last_;
  double least_ = INFINITY;
  double most_ = -INFINITY;
};

std::string tick_text(double value) {
  return value >= 1 << 20   ? fmt::format("{:g}M", value / (1 << 20))
         : value >= 1 << 14 ? fmt::format("{:g}K", value / 1024)
                            : fmt::format("{:.4g}", value);
}

std::string text_at(double x, double y, std::string_view text, std::string_view more = "") {
  return fmt::format(R"(<text x="{:.0f}" y="{:.0f}" {}>{}</text>)", x, y, more, escaped(text));
}

const char* style_of(Plot::Ring ring) {
  return ring == Plot::Ring::cliff ? R"(r="4" stroke="#d00" stroke-width="2.5")"
         : ring == Plot::Ring::vector_step
             ? R"(r="4" fill="#fff" stroke="#8a2be2" stroke-width="2")"
             : R"(r="1.8")";
}

/// Names the kinds of ring that the plot has.
std::string ring_legend(const Plot& plot) {
  std::string svg;
  const auto add = [&](Plot::Ring ring, double x, const char* name) {
    if (std::ranges::any_of(plot.curves, [&](const Plot::Curve& curve) {
          return std::ranges::count(curve.marks, ring, &Plot::Mark::ring) > 0;
        }))
      svg += fmt::format(R"(<g fill="{}"><circle cx="{}" cy="289" {}/></g>)", kColours[0], x,
                         style_of(ring)) +
             text_at(x + 9, 293, name);
  };
  add(Plot::Ring::cliff, 14, "cliff");
  add(Plot::Ring::vector_step, 66, "vector step");
  return svg;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text))
    result += std::string_view("<>&\"'").find(c) == std::string_view::npos
                  ? std::string(1, c)
                  : fmt::format("&#{};", int{c});
  return result;
}

std::string to_svg(const Plot& plot) {
  Axis x(true, 56, 544);
  Axis y(plot.log_y, 258, 50);
  for (const Plot::Curve& curve : plot.curves) {
    for (const Plot::Mark& mark : curve.marks) {
      x.include(mark.x);
      y.include(mark.y);
    }
  }
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 560 300" width="560" font-family="sans-serif" font-size="12">)"
      R"(<rect width="560" height="300" fill="#fff"/>)";
  svg += text_at(8, 17, plot.title, R"(font-weight="bold" font-size="13")") +
         text_at(8, 37, plot.y_label) + text_at(300, 293, plot.x_label, R"(text-anchor="middle")");
  for (const double tick : x.ticks())
    svg += fmt::format(R"(<path d="M{:.1f} 46V262" stroke="#e4e4e4"/>)", x(tick)) +
           text_at(x(tick), 276, tick_text(tick), R"(text-anchor="middle")");
  for (const double tick : y.ticks())
    svg += fmt::format(R"(<path d="M52 {:.1f}H548" stroke="#e4e4e4"/>)", y(tick)) +
           text_at(48, y(tick) + 4, tick_text(tick), R"(text-anchor="end")");
  double legend = 110;
  for (std::size_t i = 0; i < plot.curves.size(); ++i) {
    const Plot::Curve& curve = plot.curves[i];
    const char* colour = curve.name == "limit" ? kColours.back() : kColours[i % kColours.size()];
    std::string path;
    svg += fmt::format("\n<g fill=\"{}\">", colour) + text_at(legend, 37, "● " + curve.name);
    legend += 28 + 6.5 * static_cast<double>(curve.name.size());
    for (const Plot::Mark& mark : curve.marks) {
      path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x(mark.x), y(mark.y));
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" {}><title>{}</title></circle>)",
                         x(mark.x), y(mark.y), style_of(mark.ring), escaped(mark.label));
    }
    svg += "</g>";
    if (curve.joined)
      svg += fmt::format(R"(<path d="{}" fill="none" stroke="{}" pointer-events="none"/>)", path,
                         colour);
  }
  return svg + ring_legend(plot) + "</svg>\n";
}

}  // namespace cliffless::cli
