#include "attention.hpp"

#include <bit>
#include <cliffless/attention.hpp>
#include <cmath>

#include "core/attention_problem.hpp"

namespace cliffless::ggml {
namespace {

enum Source { kQ, kK, kV, kMask, kSinks, kSources };
enum Setting { kScale, kMaxBias, kSoftcap };

float setting_of(const ggml_tensor& node, Setting which) {
  return std::bit_cast<float>(node.op_params[which]);
}

/// ggml lists axes from the innermost, and its strides are bytes.
MutableView view_of(const ggml_tensor& tensor) {
  MutableView view(tensor.data, *dtype_of(tensor), {}, {});
  for (int axis = GGML_MAX_DIMS - 1; axis >= 0; --axis) {
    view.shape.push_back(tensor.ne[axis]);
    view.strides.push_back(static_cast<Index>(tensor.nb[axis]) / size_of(view.dtype) *
                           (axis > 0 ? block_size(view.dtype) : 1));
  }
  return view;
}

}  // namespace

bool Attention::takes(const ggml_tensor& node) {
  if (node.op != GGML_OP_FLASH_ATTN_EXT) return false;
  // A further source, such as a list of the keys' rows, changes its meaning.
  if (std::any_of(node.src + kSources, std::end(node.src),
                  [](const ggml_tensor* x) { return x != nullptr; }))
    return false;
  const auto has = [](const ggml_tensor* tensor, bool (*allowed)(DType)) {
    return tensor == nullptr || (dtype_of(*tensor) && allowed(*dtype_of(*tensor)));
  };
  const ggml_tensor& q = *node.src[kQ];
  // ggml also repeats an axis that divides the queries' own.
  const auto broadcasts = [&](const ggml_tensor* tensor, int axis) {
    return tensor == nullptr || tensor->ne[axis] == 1 || tensor->ne[axis] == q.ne[axis];
  };
  return has(&node, is_attention_type) && has(&q, is_attention_type) &&
         has(node.src[kK], is_cache_type) && has(node.src[kV], is_cache_type) &&
         has(node.src[kMask], is_attention_type) && has(node.src[kSinks], is_attention_type) &&
         broadcasts(node.src[kK], 3) && broadcasts(node.src[kV], 3) &&
         broadcasts(node.src[kMask], 3) && broadcasts(node.src[kMask], 2) &&
         node.src[kK]->ne[2] == node.src[kV]->ne[2] && greater(q.ne[0], node.ne[0]) <= kMaxHeadSize;
}

void Attention::run(const ggml_tensor& node, Executor& threads) {
  const View q = view_of(*node.src[kQ]);
  const View k = view_of(*node.src[kK]);
  const Index heads = q.shape[1];
  AttentionSettings settings{.scale = setting_of(node, kScale)};
  if (const float cap = setting_of(node, kSoftcap); cap != 0) settings.softcap = std::abs(cap);
  if (const ggml_tensor* sinks = node.src[kSinks])
    settings.sinks = View(sinks->data, *dtype_of(*sinks), {heads});
  if (node.src[kMask] != nullptr) {
    // It may be padded.
    settings.mask = view_of(*node.src[kMask]);
    settings.mask->shape[2] = q.shape[2];
    settings.mask->shape[3] = k.shape[2];
  }
  if (const float bias = setting_of(node, kMaxBias); bias > 0 && settings.mask) {
    // ALiBi: a geometric series for a power of two of the heads, and the rest between its terms.
    const auto series = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(heads)));
    slopes_.resize(heads);
    for (Index head = 0; head < heads; ++head) {
      const Index halves = head < series ? 2 * (head + 1) : 2 * (head - series) + 1;
      slopes_[head] =
          std::exp2(-bias * static_cast<float>(halves) / static_cast<float>(2 * series));
    }
    settings.slopes = View(slopes_.data(), Dims{heads});
  }
  // The result has its heads inside its queries.
  MutableView y = view_of(node);
  std::swap(y.shape[1], y.shape[2]);
  std::swap(y.strides[1], y.strides[2]);
  // ggml too keeps only 16 bits or fewer of the queries, unless the keys are f32.
  attention(q, k, view_of(*node.src[kV]), y, settings,
            {.accuracy = k.dtype == DType::f32 ? Accuracy::strict : Accuracy::relaxed,
             .executor = &threads});
}

}  // namespace cliffless::ggml
