#include "problems.hpp"

#include <array>
#include <cmath>
#include <random>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/dense/small.hpp"
#include "measure/workload.hpp"

namespace cliffless::fit {
namespace {

class Drawing {
 public:
  explicit Drawing(unsigned seed) : random_(seed) {}

  const char* among(std::initializer_list<const char*> words) {
    return words.begin()[random_() % words.size()];
  }

  /// Even on a logarithmic scale. Half of the larger ones are round numbers, as people's often are.
  Index size(double least, double most) {
    const double drawn = least * std::pow(most / least, static_cast<double>(random_()) / 0x1p32);
    const Index size = std::llround(drawn);
    const Index unit = size >= 1024 ? 512 : size >= 128 ? 64 : size >= 32 ? 16 : 1;
    return random_() % 2 == 0 ? size : size / unit * unit;
  }

  /// Adds `count` of the words that `draw` gives, of those with at most `flops` and 100 MB.
  template <class Draw>
  void add(int count, double flops, Draw draw) {
    while (count > 0) {
      const Problem problem = parse_problem(draw());
      if (problem.flops() > flops || footprint(problem) > 100 << 20 ||
          cpu::small_family(problem) != nullptr)
        continue;
      problems.push_back(problem);
      --count;
    }
  }

  std::vector<Problem> problems;

 private:
  std::mt19937 random_;
};

/// In braces, the parts are drawn in order.
std::string word(std::initializer_list<std::string> parts) {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

std::string shape(std::initializer_list<Index> sizes) {
  std::string text;
  for (const Index size : sizes) text += concat(text.empty() ? ':' : 'x', size);
  return text;
}

void add_products(Drawing& d) {
  const auto real = [&] {
    return d.among(
        {"matmul:f32", "matmul:f32", "matmul:f32", "matmul:f64", "matmul:bf16", "matmul:f16"});
  };
  const auto complex = [&] { return d.among({"matmul:c64", "matmul:c128"}); };
  const auto layout = [&] { return d.among({":nn", ":nn", ":nt", ":nt", ":tn"}); };
  const auto any = [&] { return shape({d.size(8, 4096), d.size(8, 4096), d.size(8, 4096)}); };
  const auto few_rows = [&] { return shape({d.size(1, 40), d.size(32, 8192), d.size(32, 8192)}); };
  const auto few_columns = [&] {
    return shape({d.size(32, 32768), d.size(1, 24), d.size(8, 4096)});
  };
  d.add(50, 3e8, [&] { return word({real(), any(), layout()}); });
  d.add(70, 3e8, [&] { return word({real(), few_rows(), layout()}); });
  d.add(25, 3e8, [&] { return word({real(), few_columns(), layout()}); });
  d.add(10, 1e8, [&] {
    return word({real(), shape({d.size(1, 32), d.size(1, 32), d.size(512, 262144)}), layout()});
  });
  d.add(12, 3e8, [&] { return word({real(), shape({d.size(49, 500)}), layout()}); });
  d.add(8, 3e9, [&] {
    return word(
        {real(), shape({d.size(48, 1024), d.size(1024, 4096), d.size(768, 4096)}), layout()});
  });
  // Where reading B and the arithmetic take about as long.
  d.add(14, 2e9, [&] {
    return word({d.among({"matmul:f32", "matmul:bf16"}),
                 shape({d.size(12, 128), d.size(1024, 4096), d.size(1024, 4096)}),
                 d.among({":nn", ":nt"})});
  });
  d.add(6, 1e8, [&] {
    return word(
        {d.among({"matmul:f32", "matmul:f64", "matmul:c64"}), shape({1, 1, d.size(1e4, 1e6)})});
  });
  d.add(14, 2e8, [&] {
    return word({real(), shape({d.size(1, 128), d.size(16, 256), d.size(16, 256)}), layout(),
                 concat(":batch=", d.size(4, 256))});
  });
  d.add(12, 3e8, [&] { return word({complex(), any(), layout()}); });
  d.add(14, 3e8, [&] { return word({complex(), few_rows(), layout()}); });
  d.add(6, 3e8, [&] { return word({complex(), few_columns(), layout()}); });
  d.add(4, 7e9, [&] {
    return word({d.among({"matmul:f32", "matmul:f64"}), shape({d.size(700, 1600)}), ":relaxed"});
  });
  d.add(4, 3e9, [&] { return word({complex(), shape({d.size(100, 700)}), ":relaxed"}); });
}

void add_layers(Drawing& d) {
  const auto layer = [&] {
    return shape({d.size(1, 256), d.size(256, 8192), 256 * d.size(1, 16)});
  };
  const auto format = [&] {
    return d.among({"linear:q4_0", "linear:q8_0", "linear:q4_k", "linear:q6_k"});
  };
  d.add(25, 6e8, [&] {
    return word({d.among({"linear:f32", "linear:bf16", "linear:f16"}), layer()});
  });
  // Where reading and arithmetic take about as long.
  d.add(12, 6e8, [&] {
    return word({d.among({"linear:f32", "linear:f32", "linear:bf16", "linear:f16"}),
                 shape({d.size(4, 40), d.size(1024, 4096), d.size(1024, 4096)})});
  });
  d.add(14, 2e9, [&] { return word({"linear:bf16", layer(), ":x=bf16:y=bf16"}); });
  d.add(16, 4e8, [&] { return word({format(), layer(), d.among({"", "", ":unpacked"})}); });
  d.add(16, 1e9, [&] {
    return word({format(), layer(), ":relaxed", d.among({"", "", ":unpacked"})});
  });
}

void add_elements(Drawing& d) {
  const auto pair = [&] {
    return d.among({"convert:f32:f32", "convert:f32:bf16", "convert:f16:f32", "convert:f64:f32"});
  };
  const auto rows = [&](double most) {
    const Index length = d.size(2, most);
    return shape({greater(d.size(2e4, 3e6) / length, 2), length});
  };
  const auto softmax = [&] {
    return d.among({"softmax:f32", "softmax:f32", "softmax:bf16", "log_softmax:f32"});
  };
  d.add(10, 0, [&] { return word({pair(), shape({d.size(4e3, 1e7)})}); });
  d.add(16, 0, [&] { return word({pair(), rows(20000), ":t"}); });
  d.add(14, 0, [&] {
    return word(
        {d.among({"convert:f32:f32", "convert:f64:f64", "convert:bf16:bf16", "convert:f32:f16"}),
         shape({d.size(400, 4096), d.size(400, 4096)}), ":t"});
  });
  d.add(14, 0, [&] { return word({softmax(), rows(128)}); });
  d.add(10, 0, [&] { return word({softmax(), rows(200000)}); });
  d.add(12, 0, [&] { return word({softmax(), rows(20000), ":axis=0"}); });
}

void add_attention(Drawing& d) {
  const auto type = [&] {
    return d.among({"attention:f32", "attention:f32", "attention:bf16", "attention:f16"});
  };
  const auto head = [&] { return d.among({"x64", "x64", "x128", "x80"}); };
  const auto layout = [&] { return d.among({"", ":interleaved"}); };
  d.add(14, 2e9, [&] {
    const Index groups = d.size(1, 8);
    const Index length = d.size(16, 2048);
    return word({type(), shape({groups * d.size(1, 4), length, length}), head(),
                 concat(":groups=", groups), d.among({"", ":causal"}), layout()});
  });
  d.add(14, 3e8, [&] {
    const Index groups = d.size(1, 8);
    return word({type(), shape({groups * d.size(1, 8), d.size(1, 3), d.size(64, 32768)}), head(),
                 concat(":groups=", groups), layout()});
  });
}

/// Strassen's algorithm gains only beyond the other products' sizes.
void add_large(Drawing& d) {
  d.add(3, 1e11, [&] { return word({"matmul:f32", shape({d.size(2200, 2900)}), ":relaxed"}); });
}

/// With this many rows, rounded activations race the weights' expansion to f32.
void add_prompts(Drawing& d) {
  for (const char* format :
       {"linear:q4_0", "linear:q5_0", "linear:q8_0", "linear:q4_k", "linear:q6_k"}) {
    d.add(3, 3e9, [&] {
      return word(
          {format, shape({d.size(96, 768), d.size(256, 2048), 256 * d.size(2, 12)}), ":relaxed"});
    });
  }
  // The race is closest for the widest codes.
  for (const char* format : {"linear:q8_0", "linear:q6_k"}) {
    d.add(4, 3e9, [&] {
      return word(
          {format, shape({d.size(512, 2048), d.size(256, 1024), 256 * d.size(1, 6)}), ":relaxed"});
    });
  }
}

/// People try these first, and their strides crowd into few cache sets. Any seed has them.
void add_round_squares(Drawing& drawing) {
  for (const char* type : {"f32", "f64"}) {
    for (const int side : {128, 192, 256, 320, 384, 512}) {
      for (const char* layout : {":nn", ":nt"}) {
        const Problem problem = parse_problem(concat("matmul:", type, ':', side, layout));
        if (std::ranges::count(drawing.problems, problem) == 0) drawing.problems.push_back(problem);
      }
    }
  }
}

}  // namespace

std::vector<Problem> draw_problems(unsigned seed) {
  Drawing drawing(seed);
  add_products(drawing);
  add_layers(drawing);
  add_elements(drawing);
  add_attention(drawing);
  add_large(drawing);
  add_prompts(drawing);
  add_round_squares(drawing);
  return std::move(drawing.problems);
}

}  // namespace cliffless::fit
