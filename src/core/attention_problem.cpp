#include "core/attention_problem.hpp"

#include <cmath>

#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

/// Counting from the last, which is 1. An axis that a view lacks has length 1.
Index extent_of(const View& view, int back) {
  return back <= view.rank() ? view.shape[view.rank() - back] : 1;
}
Index stride_of(const View& view, int back) {
  return extent_of(view, back) > 1 ? view.strides[view.rank() - back] : 0;
}

Operand operand_of(const View& view, const View& y, Index cols) {
  Operand operand{view.dtype, stride_of(view, 2), cols > 1 ? stride_of(view, 1) : 1};
  int axis = 0;
  for (int back = y.rank(); back > 3; --back) {
    if (extent_of(y, back) > 1) operand.batch_strides[axis++] = stride_of(view, back);
  }
  operand.batch_strides[axis] = stride_of(view, 3);
  return operand;
}

Dims with(Dims dims, Index last) {
  dims.push_back(last);
  return dims;
}

}  // namespace

float PerHead::operator[](Index head) const {
  return visit_real(dtype, [&]<class T>(T) {
    return static_cast<float>(widen(read_as<T>(static_cast<const T*>(data) + head * stride)));
  });
}

AttentionArguments arguments_of(const View& q, const View& k, const View& v, const View& y,
                                const AttentionSettings& settings) {
  const auto per_head = [](const std::optional<View>& view) {
    return view ? PerHead{view->data, view->dtype, view->strides[0], view->offset} : PerHead{};
  };
  return {.q = q.data,
          .k = k.data,
          .v = v.data,
          .y = const_cast<void*>(y.data),
          .mask = settings.mask ? settings.mask->data : nullptr,
          .sinks = per_head(settings.sinks),
          .slopes = per_head(settings.slopes),
          .scale = settings.scale.value_or(
              1 / std::sqrt(static_cast<double>(greater(q.shape.back(), 1)))),
          .softcap = settings.softcap.value_or(0),
          .offsets = {q.offset, k.offset, v.offset, y.offset,
                      settings.mask ? settings.mask->offset : 0}};
}

AttentionProblem describe_attention(const View& q, const View& k, const View& v, const View& y,
                                    const AttentionSettings& settings, Accuracy accuracy) {
  AttentionProblem p;
  p.accuracy = accuracy;
  for (int back = y.rank(); back > 3; --back) {
    if (extent_of(y, back) > 1) p.batch.push_back(extent_of(y, back));
  }
  p.heads = extent_of(q, 3);
  p.groups = extent_of(k, 3);
  p.queries = extent_of(q, 2);
  p.keys = extent_of(k, 2);
  p.depth = extent_of(q, 1);
  p.value_depth = extent_of(v, 1);
  p.causal = settings.causal || settings.window.has_value();
  p.window = settings.window.value_or(0);
  p.capped = settings.softcap.has_value();
  p.has_sinks = settings.sinks.has_value();
  p.has_slopes = settings.slopes.has_value();
  p.q = operand_of(q, y, p.depth);
  p.k = operand_of(k, y, p.depth);
  p.v = operand_of(v, y, p.value_depth);
  p.y = operand_of(y, y, p.value_depth);
  if (settings.mask) p.mask = operand_of(*settings.mask, y, p.keys);
  return p;
}

double AttentionProblem::visible_scores() const {
  const auto real = [](Index x) { return static_cast<double>(x); };
  if (!causal) return real(queries) * real(keys);
  // Of queries at all the positions before `end`.
  const auto before = [&](Index end) {
    const Index growing = window > 0 ? lesser(end, window) : end;
    return real(growing) * real(growing + 1) / 2 + real(end - growing) * real(window);
  };
  return before(keys) - before(greater(keys - queries, 0));
}

double AttentionProblem::flops() const {
  return 2 * static_cast<double>(count_of(batch) * heads) * visible_scores() *
         static_cast<double>(depth + value_depth);
}

Traffic AttentionProblem::traffic() const {
  AttentionProblem seen = *this;
  seen.keys -= first_key(0);
  return seen.views().traffic();
}

std::string AttentionProblem::tuning_class() const {
  std::string text;
  for (const Operand* x : {&q, &k, &v, &y}) text += concat(x->dtype, '/', x->layout(), ':');
  return concat(text, "heads=", heads_a_group(),
                value_depth != depth ? concat(":dv=", value_depth) : "", causal ? ":causal" : "",
                window > 0 ? concat(":window=", window) : "",
                mask ? concat(":mask=", mask->dtype) : "");
}

bool AttentionProblem::is_like(const AttentionProblem& other) const {
  return heads_a_group() == other.heads_a_group() && value_depth == other.value_depth &&
         causal == other.causal && window == other.window &&
         mask.has_value() == other.mask.has_value() && q.is_like(other.q) && k.is_like(other.k) &&
         v.is_like(other.v) && y.is_like(other.y);
}

AttentionProblem AttentionProblem::awkward(Index most) const {
  AttentionProblem p = *this;
  p.batch = {};
  p.groups = lesser(groups, 3);
  p.heads = p.groups * lesser(heads_a_group(), 5);
  p.queries = odd_size(queries, most);
  p.keys = odd_size(keys, 17 * most);
  p.window = lesser(window, 9 * most);
  const auto by_rows = [](const Operand& x, Index rows, Index cols) {
    return Operand{x.dtype, cols, 1, {rows * cols}};
  };
  p.q = by_rows(q, p.queries, depth);
  p.k = by_rows(k, p.keys, depth);
  p.v = by_rows(v, p.keys, value_depth);
  p.y = by_rows(y, p.queries, value_depth);
  if (mask) p.mask = Operand{mask->dtype, p.keys, 1};
  return p;
}

OperandViews AttentionProblem::views() const {
  const Dims each_head = with(batch, heads);
  const Dims each_group = with(batch, groups);
  OperandViews all({q.view(each_head, queries, depth), k.view(each_group, keys, depth),
                    v.view(each_group, keys, value_depth)},
                   y.view(each_head, queries, value_depth));
  if (mask) all.add_input(mask->view(each_head, queries, keys));
  for (const bool has : {has_sinks, has_slopes}) {
    if (has) all.add_input({nullptr, DType::f32, {heads}});
  }
  return all;
}

AttentionSettings AttentionProblem::settings_for(const OperandViews& views) const {
  AttentionSettings settings{.causal = causal};
  const View* next = &views.inputs[3];
  if (mask) settings.mask = *next++;
  if (has_sinks) settings.sinks = *next++;
  if (has_slopes) settings.slopes = *next;
  if (window > 0) settings.window = window;
  // Low enough to bend the scores of operands between -1 and 1.
  if (capped) settings.softcap = 0.5;
  return settings;
}

}  // namespace cliffless
