#include "variants.hpp"

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "measure/workload.hpp"

namespace cliffless::cli {
namespace {

constexpr double kOverPlain = 1.15;
/// For an operand with no stride of 1, which must be gathered.
constexpr double kGatheredOverPlain = 1.5;
constexpr double kOverRepeated = 1.3;

/// The problems of some words. The quick sweep has only the first of each word.
std::vector<std::string> words_of(std::initializer_list<const char*> words, bool quick) {
  std::vector<std::string> all;
  for (const char* word : words) {
    const std::vector<std::string> each = expand_word(word);
    all.insert(all.end(), each.begin(), quick ? each.begin() + 1 : each.end());
  }
  return all;
}

/// A problem, and the same with each of some options added.
Series beside_contiguous(const std::string& word, std::initializer_list<const char*> options,
                         int threads, double limit = kOverPlain) {
  Series series{word + " as views",
                Series::Rule::within,
                {{parse_problem(word), threads}},
                limit,
                "slow beside contiguous operands"};
  for (const char* option : options)
    series.points.push_back({parse_problem(concat(word, ':', option)), threads});
  return series;
}

/// x[:, :rows] of an x of (count, 8, 2048), times one matrix. `kind` is the start of a word, and
/// any options.
Series beside_flat(std::string_view kind, Index count, Index rows, int threads) {
  constexpr Index kDepth = 2048;
  const std::size_t options = std::min(kind.find(':', kind.find(':') + 1), kind.size());
  const auto word = [&](Index m) {
    return concat(kind.substr(0, options), ':', m, "x1024x", kDepth, kind.substr(options));
  };
  const std::string strides = concat(8 * kDepth, 'x', kDepth, "x1");
  const std::string stack = concat(
      word(rows), ":batch=", count,
      kind.starts_with("linear") ? ":sx=" + strides : concat(":sa=", strides, ":sb=0x1024x1"));
  return {concat(word(count * rows), " as ", count, " slices of ", rows, " rows"),
          Series::Rule::within,
          {{parse_problem(word(count * rows)), threads}, {parse_problem(stack), threads}},
          kOverPlain,
          "slow beside the same rows flat"};
}

}  // namespace

std::vector<Series> alignment_series(int threads, bool quick) {
  std::vector<Series> all;
  for (const std::string& word : words_of({"matmul:f32:64,512:nn,nt",
                                           "matmul:f64,bf16,c64:256",
                                           "matmul:f32:1,8x1024x1024:nn,nt",
                                           "matmul:f32:1x1x1000000",
                                           "linear:bf16,q4_k:8x1024x1024:packed,unpacked",
                                           "convert:f32:bf16,f32:8192,539140,8000000",
                                           "convert:f16:f32:539140",
                                           "convert:f32:f32,bf16:2048x2048:t",
                                           "convert:f64:f64:512x512:t",
                                           "convert:f32:f32:128x128x256:order=0x2x1",
                                           "convert:f32:f32:128x128x256:order=1x0x2",
                                           "convert:f32:f32:128x128x256:order=2x1x0",
                                           "convert:f32:f32:128x128x256:order=2x0x1",
                                           "convert:f32:f32:16x64x64x64:order=0x2x3x1",
                                           "convert:f32:f32:16x64x64x64:order=0x3x1x2",
                                           "convert:f32:f32:16x64x64x64:order=0x2x1x3",
                                           "convert:f32:f32:16x64x64x64:order=3x2x1x0",
                                           "convert:f32:f32:16x16x16x32x32:order=4x1x3x0x2",
                                           "softmax:f32,bf16:1024x64,1024:axis=1,0",
                                           "log_softmax:f32:1048576"},
                                          quick)) {
    Series& series = all.emplace_back(Series{word + " at offsets 0, 16 and 1",
                                             Series::Rule::within,
                                             {},
                                             kOverPlain,
                                             "slow beside aligned operands"});
    // malloc gives 16, and a slice such as x[1:] one element.
    for (const Index offset : {0, 16, 1})
      series.points.push_back(
          {.problem = parse_problem(word), .threads = threads, .offset = offset});
  }
  return all;
}

std::vector<Series> view_series(int threads, bool quick) {
  std::vector<Series> all;
  for (const std::string& kind :
       words_of({"linear:f32,bf16:packed,unpacked", "linear:q4_k:packed,unpacked:strict,relaxed",
                 "matmul:f32"},
                quick)) {
    all.push_back(beside_flat(kind, 64, 2, threads));
    if (!quick) all.push_back(beside_flat(kind, 4, 3, threads));
  }
  const auto add = [&](const char* word, std::initializer_list<const char*> options) {
    all.push_back(beside_contiguous(word, options, threads));
  };
  add("matmul:f32:512", {"lda=515:ldb=515:ldc=515", "lda=1024:ldb=1024:ldc=1024"});
  add("convert:f32:bf16:512x1024", {"sx=1027x1", "sx=2048x1", "sy=1027x1"});
  add("softmax:f32:512x1024", {"sx=1027x1", "sx=2048x1", "sy=1027x1"});
  if (quick) return all;
  add("matmul:f32:1x1024x1024", {"ldb=1027", "ldb=1536"});
  add("matmul:f32:1x1024x1024:nt", {"ldb=1027", "ldb=1536"});
  // The heads of attention, as slices of (64, 8 · 64).
  add("matmul:f32:64:nt:batch=8", {"sa=64x512x1:sb=64x1x512"});
  add("linear:bf16:8x1024x1024", {"ldx=3072", "ldy=3072"});
  add("linear:q4_k:8x1024x1024:relaxed", {"ldx=3072", "ldy=3072"});
  add("convert:f32:f32:1024x1024:t", {"sx=1x1027", "sy=1027x1"});
  all.push_back(beside_contiguous("matmul:f32:512x512x256", {"sa=512x2", "sb=1024x2"}, threads,
                                  kGatheredOverPlain));
  return all;
}

std::vector<Series> shape_series(int threads, bool quick) {
  std::vector<Series> all;
  // Each has more shapes than a thread keeps plans for.
  for (const char* word :
       {"matmul:f32:1x64x1..512+1:batch=8", "matmul:f32:1x1..512+1x64:nt:batch=8",
        "matmul:bf16:1x64x1..512+1:batch=8", "linear:bf16:1..256+1x64x64",
        "linear:q4_0:1..256+1x64x64:relaxed", "softmax:f32:8x1..512+1",
        "convert:f32:bf16:8..4096+8"}) {
    all.push_back(changing_series(word, threads));
    if (quick) break;
  }
  return all;
}

Series changing_series(const std::string& word, int threads) {
  Shapes shapes{word, {}, true};
  for (const std::string& each : expand_word(word)) shapes.problems.push_back(parse_problem(each));
  if (shapes.problems.size() < 2)
    refuse("--changing: '", word, "' is one problem; give a range of sizes, such as 1..512+1");
  const Problem largest = std::ranges::max(shapes.problems, {}, footprint);
  for (const Problem& shape : shapes.problems) {
    if (!fits_in(shape, largest))
      refuse("--changing: ", to_string(shape), " cannot run on the operands of ",
             to_string(largest), "; only sizes may change, and not those of packed weights");
  }
  const Point repeated{.problem = largest, .threads = threads, .shapes = std::move(shapes)};
  Point changing = repeated;
  changing.shapes->repeated = false;
  return {word + ", repeated and changing",
          Series::Rule::within,
          {repeated, changing},
          kOverRepeated,
          "slow with a new shape on each call"};
}

}  // namespace cliffless::cli
