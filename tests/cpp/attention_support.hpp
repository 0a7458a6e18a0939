#pragma once

#include "measure/attention_reference.hpp"
#include "measure/workload.hpp"
#include "tensor_support.hpp"

namespace cliffless::test {

/// The random operands of a word, which a test may change before it runs.
struct AttentionCase {
  explicit AttentionCase(const std::string& word, Placement placement = Placement::ends_at_guard)
      : problem(AttentionProblem::parse(word)),
        views(problem.views()),
        y(make(views.output, placement)) {
    views.output = y.view();
    for (int i = 0; i < views.count; ++i)
      views.inputs[i] = inputs.emplace_back(make(views.inputs[i], placement, i + 1)).view();
    settings = problem.settings_for(views);
  }

  /// Sets each entry of the mask by seen(query, key). One that is added gets 0 or `hidden`.
  template <class Seen>
  void set_mask(Seen seen, double hidden = -INFINITY) const {
    const MutableView& mask = inputs[3].view();
    Index index = 0;
    for_each_offset(mask.shape, mask.strides, [&](Index offset) {
      const bool is_seen = seen(index / problem.keys % problem.queries, index % problem.keys);
      ++index;
      mask.dtype == DType::boolean
          ? void(static_cast<std::uint8_t*>(mask.data)[offset] = is_seen ? 1 : 0)
          : set_element(mask.data, mask.dtype, offset, is_seen ? 0 : hidden);
    });
  }

  /// Fills one key and its value with NaNs, in every group.
  void spoil(Index key) const {
    for (const int input : {1, 2}) {
      const MutableView& x = inputs[input].view();
      Dims one = x.shape;
      one[x.rank() - 2] = one.back() = 1;
      for_each_offset(one, x.strides, [&](Index offset) {
        for (Index col = 0; col < x.shape.back(); col += block_size(x.dtype)) {
          const Index at = offset + key * x.strides[x.rank() - 2] + col * x.strides.back();
          std::memset(static_cast<char*>(x.data) + bytes_of(x.dtype, at), 0xFF, size_of(x.dtype));
        }
      });
    }
  }

  /// Expects every element to be within its bound, and nothing else to change. Returns the output's
  /// bytes.
  std::string expect_right(Options options = {}, Index most_terms = Index{1} << 40) const {
    SCOPED_TRACE(concat(problem.word(), " plan=", options.plan, " threads=", options.threads));
    y.fill({NAN});
    const std::string around = y.surroundings();
    options = tested(options);
    options.accuracy = problem.accuracy;
    const auto& in = views.inputs;
    const Shortcuts shortcuts = shortcuts_of(
        problem, options.threads > 0 ? options.threads : default_threads(), options.plan);
    if (on_device()) {
      OperandViews there = views;
      std::vector<Placed> placed;
      for (int i = 0; i < views.count; ++i)
        there.inputs[i] = placed.emplace_back(inputs[i], Placement::ends_at_guard).view;
      const Placed result(y, Placement::ends_at_guard);
      attention(there.inputs[0], there.inputs[1], there.inputs[2], result.view,
                problem.settings_for(there), options);
      result.fetch();
    } else {
      attention(in[0], in[1], in[2], y.view(), settings, options);
    }
    EXPECT_EQ(find_error(AttentionClaim{in[0], in[1], in[2], y.view(), settings, problem.accuracy,
                                        shortcuts},
                         most_terms)
                  .value_or(""),
              "");
    EXPECT_TRUE(y.surroundings() == around) << "bytes outside the output changed";
    return y.bytes();
  }

  static Guarded make(const View& like, Placement placement, std::uint64_t seed = 0) {
    return {like.dtype, like.shape, like.strides, placement, seed};
  }

  AttentionProblem problem;
  OperandViews views;
  Guarded y;
  std::vector<Guarded> inputs;
  AttentionSettings settings;
};

/// A small problem with any types, strides and settings.
inline std::string draw_attention(Dice& dice) {
  const auto real = [&] { return dice.among({DType::f32, DType::f16, DType::bf16}); };
  const bool quantized = dice.one_in(4);
  const auto head_size = [&] {
    return quantized ? 32 * dice.between(1, 3) : dice.between(1, dice.among<Index>({5, 40, 90}));
  };
  const Index groups = dice.between(1, 2);
  const Index heads = groups * dice.among<Index>({1, 1, 2, 3, 7});
  const Index queries = dice.between(1, dice.among<Index>({1, 4, 60 / (heads / groups)}));
  const Index keys =
      dice.between(1, dice.among<Index>({9, 70, 150, queries * heads < 10 ? 1200 : 20}));
  const Index depth = head_size();
  const Index value_depth = dice.one_in(2) ? depth : head_size();
  const Index batch = dice.one_in(4) ? 2 : 1;
  std::string word = concat("attention:", real(), ':', joined({heads, queries, keys, depth}),
                            ":groups=", groups, ":dv=", value_depth, ":batch=", batch);
  for (const char* name : {":k=", ":v="})
    word += concat(name, quantized ? dice.among({DType::q8_0, DType::q4_0}) : real());
  word += concat(":y=", real());
  for (const char* option : {":causal", ":softcap", ":sinks", ":interleaved"}) {
    if (dice.one_in(3)) word += option;
  }
  if (dice.one_in(5)) word += concat(":window=", dice.between(1, keys));
  const auto scatter = [&](const char* name, const Dims& shape) {
    if (dice.one_in(4)) word += name + random_strides(dice, shape);
  };
  if (dice.one_in(2)) {
    const DType type =
        dice.among({DType::boolean, DType::f32, DType::f64, DType::f16, DType::bf16});
    word += concat(":mask=", type, type != DType::boolean && dice.one_in(3) ? ":slopes" : "");
    scatter(":sm=", {batch, heads, queries, keys});
  }
  scatter(":sq=", {batch, heads, queries, depth});
  scatter(":sy=", {batch, heads, queries, value_depth});
  if (!quantized) {
    scatter(":sk=", {batch, groups, keys, depth});
    scatter(":sv=", {batch, groups, keys, value_depth});
  }
  return word;
}

}  // namespace cliffless::test
