#include "catalogue.hpp"

#include <set>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "platform/settings.hpp"
#include "variants.hpp"

namespace cliffless::cli {
namespace {

bool is_prime(Index n) {
  for (Index factor = 2; factor * factor <= n; ++factor) {
    if (n % factor == 0) return false;
  }
  return true;
}

/// Powers of two with their neighbours, and a prime between each two, as a list.
std::string ladder(Index first, Index last) {
  std::set<Index> sizes;
  for (Index power = first; power <= last; power *= 2) {
    Index prime = power + power / 2;
    while (!is_prime(prime)) ++prime;
    sizes.insert({power - 1, power, power + 1, power < last ? prime : power});
  }
  std::string list;
  for (const Index size : sizes) list += concat(list.empty() ? "" : ",", size);
  return list;
}

class Catalogue {
 public:
  Catalogue(int threads, bool quick) : threads_(threads), quick_(quick) {}

  std::vector<Series> make() && {
    squares();
    narrow_products();
    complex_products();
    weights();
    conversions();
    softmaxes();
    attentions();
    types();
    threads();
    layouts();
    for (const auto variants : {alignment_series, view_series, shape_series})
      std::ranges::move(variants(threads_, quick_), std::back_inserter(all_));
    return std::move(all_);
  }

 private:
  /// A series for each of `kinds`, in which the first stands for * and `sizes` for #. The quick
  /// sweep has only the first kind.
  void sizes(std::string_view pattern, std::string_view kinds, const std::string& list,
             bool cold = false) {
    for (const std::string_view kind : split(kinds, ' ')) {
      const std::string title = replaced(std::string(pattern), '*', kind);
      all_.push_back(sizes_series(replaced(title, '#', list), threads_, cold));
      all_.back().title = replaced(title, '#', "S") + (cold ? ", cold" : "");
      if (quick_) return;
    }
  }

  static std::string replaced(std::string text, char mark, std::string_view with) {
    const std::size_t at = text.find(mark);
    return at == std::string::npos ? text : text.replace(at, 1, with);
  }

  void group(Series::Rule rule, const std::string& title, const std::vector<std::string>& words,
             bool cold, double limit = 0) {
    Series& series = all_.emplace_back(Series{title, rule, {}, limit});
    for (const std::string& word : words) {
      for (const std::string& each : expand_word(word))
        series.points.push_back({parse_problem(each), threads_, cold});
    }
  }

  Index top(Index full) const { return quick_ ? full / 4 : full; }

  void squares() {
    sizes("matmul:*:#", "f32 f64 bf16",
          concat("1..", top(128), "+1,", ladder(top(256), top(2048))));
    sizes("matmul:f32:#:*", "nt tn tt", concat("1..", top(64), "+1,", ladder(top(128), top(1024))));
    sizes("matmul:*:#:batch=64", "f32 f16", concat("2..", top(64), "+1"));
  }

  void narrow_products() {
    const std::string few = concat("1..", top(48), "+1,", ladder(64, top(512)));
    sizes("matmul:f32:#x1024x1024:*", "nn nt", few);
    sizes("matmul:bf16:#x1024x1024:*", "nt nn", few);
    sizes("matmul:f32:1024x#x1024:*", "nn tn", few);
    sizes("matmul:*:512x512x#", "f32 bf16", few);
    sizes("matmul:f32:1x#x1024:*", "nn nt", ladder(16, top(4096)));
    sizes("matmul:*:8x8x#", "f32", ladder(64, top(262144)));
  }

  void complex_products() {
    sizes("matmul:*:#", "c64 c128", concat("1..", top(64), "+1,", ladder(top(128), top(1024))));
    sizes("matmul:c64:#x512x512:*", "nn nt", concat("1..", top(24), "+1,", ladder(32, top(256))));
    if (!quick_) sizes("matmul:*:#:relaxed", "c64 f32", ladder(128, 2048));
  }

  void weights() {
    const std::string few = concat("1..", top(32), "+1,", ladder(64, top(256)));
    sizes("linear:*:#x1024x1024", "bf16 f32 q4_k", few);
    sizes("linear:*:#x1024x1024:relaxed", "q4_0 q8_0 q4_k q6_k", few);
    sizes("linear:q4_0:1x#x1024:*", "relaxed unpacked", ladder(16, top(4096)));
    if (!quick_) sizes("linear:*:#x4096x4096:relaxed", "q4_k", "1..10+1", true);
  }

  void conversions() {
    sizes("convert:*:#", "f32:bf16 f16:f32 f64:f8_e4m3fn",
          concat("1..", top(68), "+1,", ladder(128, top(1 << 24))));
    sizes("convert:*:140x#", "f32:bf16", "3845..3856+1");
    sizes("convert:*:#:inplace", "f32:bf16", ladder(256, top(1 << 22)));
    sizes("convert:*:#x1024:t", "f32:bf16 f64:f64",
          concat("2..", top(40), "+1,", ladder(64, top(4096))));
    sizes("convert:*:1024x#:t", "f32:f16", concat("2..", top(40), "+1,", ladder(64, top(4096))));
  }

  void softmaxes() {
    sizes("*:1024x#", "softmax:f32 softmax:bf16 log_softmax:f32",
          concat("2..", top(72), "+1,", ladder(128, top(2048))));
    sizes("softmax:*:#x1024:axis=0", "f32 f16",
          concat("2..", top(32), "+1,", ladder(64, top(2048))));
    sizes("softmax:*:64x64x#:axis=1", "f32", concat("2..", top(40), "+1,", ladder(64, top(512))));
    sizes("softmax:*:#", "f32 f64", ladder(16, top(1 << 22)));
  }

  void attentions() {
    sizes("attention:*:8x#x256x64", "f32 bf16",
          concat("1..", top(64), "+1,", ladder(128, top(1024))));
    sizes("attention:*:8x100x#x64", "f32", concat("1..", top(72), "+1,", ladder(128, top(2048))));
    sizes("attention:*:8x100x100x#", "f32 f16",
          concat("8..", top(136), "+4,", ladder(top(256), top(512))));
    sizes("attention:f32:8x1x#x64:groups=2:kv=*", "f16 q8_0", ladder(16, top(16384)));
    sizes("attention:*:8x1x2048x#:groups=2", "bf16", concat("8..", top(136), "+4"));
  }

  void types() {
    for (const char* pattern :
         {"matmul:*:1x4096x4096", "matmul:*:8x4096x4096:nt", "linear:*:4x4096x4096",
          "matmul:*:4x4096x4096", "matmul:*:1x4096x4096:nt", "softmax:*:8192x1000",
          "convert:f32:*:8000000"}) {
      const bool converts = std::string_view(pattern).starts_with("convert");
      const bool packed = std::string_view(pattern).starts_with("linear");
      group(Series::Rule::narrower, replaced(pattern, '*', "TYPE") + ", cold",
            {replaced(pattern, '*',
                      concat("f32,bf16,f16", converts ? ",f8_e5m2"
                                             : packed ? ",q8_0,q4_k"
                                                      : ""))},
            true);
      if (quick_) return;
    }
  }

  void threads() {
    const auto add = [&](const std::string& word, std::vector<int> counts) {
      group(Series::Rule::threads, word + " by threads", std::vector(counts.size(), word), false);
      for (std::size_t i = 0; i < counts.size(); ++i) all_.back().points[i].threads = counts[i];
    };
    std::vector<int> counts;
    for (int count = 1; count < threads_; count *= 2) counts.push_back(count);
    counts.push_back(threads_);
    if (counts.size() == 1) return;
    for (const char* words :
         {"matmul:f32:10,50,56,64,80,100,200,500", "matmul:f32:1,8x128..1024x256:nn,nt",
          "matmul:f32:32x32x262144", "linear:q4_0:1x64..1024x512:relaxed",
          "convert:f32:bf16:4096..1048576", "softmax:f32:16..1024x100", "softmax:f32:16384..262144",
          "attention:f16:4x1,17x64..4096x64:groups=1"}) {
      for (const std::string& word : expand_word(words)) add(word, counts);
      if (quick_) break;
    }
    if (threads_ < settings().cores) return;
    add("matmul:f32:768", {threads_, std::min(4 * threads_, kMaxThreads)});
    all_.back().title = "four threads a core";
    all_.back().rule = Series::Rule::within;
    all_.back().limit = 1.5;
  }

  void layouts() {
    const auto within = [&](const char* title, double limit,
                            const std::vector<std::string>& words) {
      group(Series::Rule::within, title, words, false, limit);
    };
    within(
        "leading dimensions of 4096", 1.15,
        {"matmul:f32:512:lda=4112:ldb=4112:ldc=4112", "matmul:f32:512:lda=4096:ldb=4096:ldc=4096"});
    within("N around 4096", 1.15, {"matmul:f32:256x4096,4095,4097x512"});
    within("a transposed 4000x2", 1.5, {"matmul:f32:2x1x4000:nn,tn"});
    within("a matrix with its rows reversed", 1.5,
           {"matmul:f32:512x1x512", "matmul:f32:512x1x512:sa=-512x1"});
    within("transposed squares", 1.15, {"matmul:f32:1024:nn,nt,tn,tt"});
  }

  int threads_;
  bool quick_;
  std::vector<Series> all_;
};

}  // namespace

Series sizes_series(const std::string& word, int threads, bool cold) {
  Series series{word, Series::Rule::sizes, {}};
  for (const std::string& each : expand_word(word))
    series.points.push_back({parse_problem(each), threads, cold});
  return series;
}

std::vector<Series> default_series(int threads, bool quick) {
  return Catalogue(threads, quick).make();
}

}  // namespace cliffless::cli
