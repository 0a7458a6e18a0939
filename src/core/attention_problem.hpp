// Attention. core/problem.hpp says what the members are for.
#pragma once

#include <cliffless/attention.hpp>
#include <string>
#include <string_view>

#include "core/operands.hpp"

namespace cliffless {

/// A number for each head, of any real type.
struct PerHead {
  const void* data = nullptr;
  DType dtype = DType::f32;
  Index stride = 0;
  /// On a device.
  Index offset = 0;

  float operator[](Index head) const;
};

struct AttentionArguments {
  const void* q = nullptr;
  const void* k = nullptr;
  const void* v = nullptr;
  void* y = nullptr;
  const void* mask = nullptr;
  PerHead sinks{};
  PerHead slopes{};
  double scale = 1;
  double softcap = 0;
  /// On a device the pointers are its handles, and the operands are these many bytes in.
  struct Offsets {
    Index q = 0;
    Index k = 0;
    Index v = 0;
    Index y = 0;
    Index mask = 0;
  } offsets{};
};

AttentionArguments arguments_of(const View& q, const View& k, const View& v, const View& y,
                                const AttentionSettings& settings);

constexpr bool is_attention_type(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
}
/// Of keys and values.
constexpr bool is_cache_type(DType dtype) {
  return is_attention_type(dtype) || dtype == DType::q8_0 || dtype == DType::q4_0;
}

/// Each operand is a batch of matrices whose last batch axis is the head, or for k and v the group.
/// An axis of length 1 has stride 0, or 1 if it is the columns'.
struct AttentionProblem {
  using Arguments = AttentionArguments;
  static constexpr std::array kNames = {"attention"};

  Accuracy accuracy = Accuracy::strict;
  Device device;
  /// Without the heads, and with no axis of length 1.
  Dims batch;
  Index heads = 1;
  Index groups = 1;
  Index queries = 0;
  Index keys = 0;
  Index depth = 0;
  Index value_depth = 0;
  bool causal = false;
  /// 0 for none. Only with `causal`.
  Index window = 0;
  bool capped = false;
  bool has_sinks = false;
  bool has_slopes = false;
  Operand q;
  Operand k;
  Operand v;
  Operand y;
  std::optional<Operand> mask;

  Index heads_a_group() const { return heads / groups; }
  /// The queries that share a group's keys and values.
  Index rows() const { return heads_a_group() * queries; }
  /// The groups of the whole batch.
  Index all_groups() const { return count_of(batch) * groups; }
  /// Whatever the mask, a query sees only the keys from `first_key` to before `end_key`.
  Index end_key(Index query) const {
    return causal ? greater(keys - queries + query + 1, 0) : keys;
  }
  Index first_key(Index query) const {
    return window > 0 ? greater(end_key(query) - window, 0) : 0;
  }
  /// How many that is, summed over the queries of one head.
  double visible_scores() const;

  static AttentionProblem parse(std::string_view word);
  std::string word() const;
  static const char* name() { return kNames[0]; }

  Sizes sizes() const { return {count_of(batch) * heads, queries, keys, depth}; }
  Index elements() const { return count_of(batch) * heads * queries * value_depth; }
  /// Of the two products, for the visible scores alone.
  double flops() const;
  Traffic traffic() const;
  static DType accumulator_type() { return DType::f32; }

  std::string tuning_class() const;
  bool is_like(const AttentionProblem& other) const;
  bool is_usually_cold() const { return queries <= 16; }
  AttentionProblem awkward(Index most) const;

  /// The inputs are q, k and v, and then those of the mask, the sinks and the slopes that it has.
  OperandViews views() const;
  AttentionSettings settings_for(const OperandViews& views) const;
  Arguments arguments_for(const OperandViews& views) const {
    return arguments_of(views.inputs[0], views.inputs[1], views.inputs[2], views.output,
                        settings_for(views));
  }

  friend bool operator==(const AttentionProblem&, const AttentionProblem&) = default;
};

/// For views and settings that `attention` has checked.
AttentionProblem describe_attention(const View& q, const View& k, const View& v, const View& y,
                                    const AttentionSettings& settings, Accuracy accuracy);

}  // namespace cliffless
