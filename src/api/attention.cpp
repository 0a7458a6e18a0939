#include <cliffless/attention.hpp>
#include <cmath>

#include "api/checks.hpp"
#include "api/placement.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

constexpr const char* kOp = "attention";

/// Counting from the last axis, which is 1.
Index extent_of(const Dims& shape, int back) {
  return back <= shape.size() ? shape[shape.size() - back] : 1;
}

void check_operand(const Named& operand, bool is_cache) {
  const DType dtype = operand.view.dtype;
  if (!(is_cache ? is_cache_type(dtype) : is_attention_type(dtype))) {
    refuse(kOp, ": ", operand.name, " has type ", dtype, "; convert it to f32, f16",
           is_cache ? ", bf16, q8_0 or q4_0" : " or bf16");
  }
  check_weights(operand);
}

void check_mask(const View& mask, Dims scores) {
  if (!is_real(mask.dtype) && mask.dtype != DType::boolean)
    refuse(kOp, ": the mask has type ", mask.dtype, ", not bool, f32, f64, f16 or bf16");
  check_memory({kOp, "the mask", mask});
  for (int back = 1; back <= mask.rank(); ++back) {
    if (const Index extent = extent_of(mask.shape, back);
        extent != 1 && extent != extent_of(scores, back))
      refuse(kOp, ": the mask has shape ", mask.shape, ", which does not broadcast to the scores' ",
             scores);
  }
}

void check_per_head(const Named& numbers, Index heads) {
  check_view(numbers);
  if (numbers.view.shape != Dims{heads})
    refuse(kOp, ": ", heads, " heads need ", numbers.name, " of shape ", Dims{heads}, ", not ",
           numbers.view.shape);
}

void check_settings(const AttentionSettings& settings, const Dims& scores) {
  const auto& [mask, causal, scale, window, softcap, sinks, slopes] = settings;
  if (mask) check_mask(*mask, scores);
  if (scale && !(std::abs(*scale) <= largest_of(DType::f32)))
    refuse(kOp, ": scale is ", *scale, "; use a finite f32 number");
  if (window && *window < 1)
    refuse(kOp, ": window is ", *window, "; use 1 or more, or leave it out");
  if (softcap && !(*softcap >= 1e-30 && *softcap <= 1e30))
    refuse(kOp, ": softcap is ", *softcap, "; use a positive number, or leave it out");
  if (sinks) check_per_head({kOp, "sinks", *sinks}, extent_of(scores, 3));
  if (slopes) check_per_head({kOp, "slopes", *slopes}, extent_of(scores, 3));
  if (slopes && !(mask && is_real(mask->dtype))) refuse(kOp, ": slopes need a mask that is added");
}

}  // namespace

Dims attention_shape(const Dims& q, const Dims& k, const Dims& v) {
  const auto fail = [&](const auto&... cause) {
    refuse(kOp, ": q ", q, ", k ", k, " and v ", v, " do not fit: ", cause...);
  };
  if (std::min({q.size(), k.size(), v.size()}) < 2)
    fail("they need shapes (..., H, L, D), (..., G, S, D) and (..., G, S, Dv)");
  if (q.back() != k.back()) fail("q has heads of size ", q.back(), " and k of ", k.back());
  if (extent_of(k, 2) != extent_of(v, 2))
    fail("there are ", extent_of(k, 2), " keys and ", extent_of(v, 2), " values");
  const Index heads = extent_of(q, 3);
  const Index groups = extent_of(k, 3);
  if (groups != extent_of(v, 3)) fail("k has ", groups, " heads and v has ", extent_of(v, 3));
  if (groups == 0 ? heads != 0 : heads % groups != 0)
    fail("q's ", heads, " heads are not a multiple of k's ", groups);
  if (greater(q.back(), v.back()) > kMaxHeadSize)
    fail("a head has at most ", kMaxHeadSize, " numbers");
  Dims shape;
  for (int back = std::max({q.size(), k.size(), v.size()}); back > 3; --back) {
    Index common = 1;
    for (const Index extent : {extent_of(q, back), extent_of(k, back), extent_of(v, back)}) {
      if (extent != 1 && common != 1 && extent != common)
        fail("batch sizes ", common, " and ", extent, " do not broadcast");
      if (extent != 1) common = extent;
    }
    shape.push_back(common);
  }
  if (std::max({q.size(), k.size(), v.size()}) > 2) shape.push_back(heads);
  shape.push_back(extent_of(q, 2));
  shape.push_back(v.back());
  return shape;
}

void attention(const View& q, const View& k, const View& v, const MutableView& y,
               const AttentionSettings& settings, const Options& options) {
  const View result = y;
  const Named output{kOp, "the output", result};
  const std::array<Named, 3> inputs = {{{kOp, "q", q}, {kOp, "k", k}, {kOp, "v", v}}};
  for (const Named& input : inputs) check_operand(input, &input != inputs.data());
  check_operand(output, false);
  Dims shape = attention_shape(q.shape, k.shape, v.shape);
  if (y.shape != shape)
    refuse(kOp, ": q ", q.shape, " and v ", v.shape, " give ", shape, ", but the output has shape ",
           y.shape);
  shape.back() = extent_of(k.shape, 2);
  check_settings(settings, shape);
  const int threads = allowed_threads(kOp, options);
  AttentionSettings placed = settings;
  const std::array<std::pair<const char*, std::optional<View>&>, 3> others = {
      {{"the mask", placed.mask}, {"sinks", placed.sinks}, {"slopes", placed.slopes}}};
  const auto address = [](const std::optional<View>& view) { return view ? &*view : nullptr; };
  Placement placement(
      kOp, options,
      {&q, &k, &v, &result, address(placed.mask), address(placed.sinks), address(placed.slopes)});
  if (is_empty(y.shape)) return placement.finish();
  check_distinct(output);
  for (const Named& input : inputs) check_apart(output, input);
  for (const auto& [name, view] : others) {
    if (!view) continue;
    check_apart(output, {kOp, name, *view});
    view = placement.input({kOp, name, *view});
  }
  const View& queries = placement.input(inputs[0]);
  const View& keys = placement.input(inputs[1]);
  const View& values = placement.input(inputs[2]);
  const View& written = placement.output(output, false);
  placement.run(describe_attention(queries, keys, values, written, placed, options.accuracy),
                arguments_of(queries, keys, values, written, placed), threads);
}

}  // namespace cliffless
