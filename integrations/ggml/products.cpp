#include "products.hpp"

#include <algorithm>
#include <cstring>

#include "buffers.hpp"
#include "core/scalar.hpp"
#include "platform/settings.hpp"

namespace cliffless::ggml {
namespace {

MutableView view_of(const ggml_tensor& tensor) {
  MutableView view(tensor.data, *dtype_of(tensor), {}, {});
  for (int axis = GGML_MAX_DIMS - 1; axis >= 0; --axis) {
    if (axis > 0 && tensor.ne[axis] == 1) continue;
    view.shape.push_back(tensor.ne[axis]);
    view.strides.push_back(static_cast<Index>(tensor.nb[axis]) / size_of(view.dtype));
  }
  return view;
}

}  // namespace

bool Products::takes(const ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return false;
  const ggml_tensor& w = *node.src[0];
  const ggml_tensor& x = *node.src[1];
  if (!is_ours(w) || node.type != GGML_TYPE_F32 || !dtype_of(x) || is_quantized(*dtype_of(x)))
    return false;
  if (settings().deference.int8 && is_quantized(*dtype_of(w))) return false;
  return node.op == GGML_OP_MUL_MAT ? w.ne[2] == 1
                                    : static_cast<Index>(x.nb[0]) == size_of(*dtype_of(x));
}

void Products::run(const ggml_tensor& node) {
  if (node.op == GGML_OP_MUL_MAT_ID) return run_experts(node);
  multiply(view_of(*node.src[1]), *node.src[0], 0, view_of(node));
}

void Products::multiply(const View& x, const ggml_tensor& w, Index index, const MutableView& y) {
  // ggml too rounds activations: to 8 bits for quantized weights, and to bf16 for bf16 ones.
  const bool rounds = is_quantized(*dtype_of(w)) || w.type == GGML_TYPE_BF16;
  const Options options{.accuracy = rounds ? Accuracy::relaxed : Accuracy::strict,
                        .executor = &threads_};
  if (const auto matrices = packed_matrices(w); !matrices.empty())
    return linear(x, matrices[index], y, {}, options);
  linear(x, matrix_of(w, index, w.data), y, {}, options);
}

/// The rows for one expert are gathered, so that its weights are read once.
void Products::run_experts(const ggml_tensor& node) {
  const ggml_tensor& w = *node.src[0];
  const ggml_tensor& x = *node.src[1];
  const ggml_tensor& ids = *node.src[2];
  const auto place = [](const ggml_tensor& tensor, Index slot, Index token) {
    return static_cast<std::byte*>(tensor.data) + slot % tensor.ne[1] * tensor.nb[1] +
           token * tensor.nb[2];
  };
  routes_.clear();
  for (Index token = 0; token < ids.ne[1]; ++token) {
    for (Index slot = 0; slot < ids.ne[0]; ++slot) {
      const Index expert = read_as<std::int32_t>(static_cast<const std::byte*>(ids.data) +
                                                 slot * ids.nb[0] + token * ids.nb[1]);
      if (expert < 0 || expert >= w.ne[2])
        refuse("there is no expert ", expert, " among ", w.ne[2]);
      routes_.push_back({expert, place(x, slot, token), place(node, slot, token)});
    }
  }
  std::ranges::sort(routes_, {}, &Route::expert);
  const DType dtype = *dtype_of(x);
  const Index in_bytes = bytes_of(dtype, w.ne[0]);
  const Index out_bytes = bytes_of(DType::f32, w.ne[1]);
  for (auto first = routes_.begin(), end = first; first != routes_.end(); first = end) {
    end = std::ranges::upper_bound(routes_, first->expert, {}, &Route::expert);
    const Index rows = end - first;
    if (const Index bytes = rows * (in_bytes + out_bytes); gathered_.size() < bytes)
      gathered_ = Buffer(bytes);
    std::byte* outputs = gathered_.data();
    std::byte* inputs = outputs + rows * out_bytes;
    for (Index i = 0; i < rows; ++i) std::memcpy(inputs + i * in_bytes, first[i].from, in_bytes);
    multiply({inputs, dtype, {rows, w.ne[0]}}, w, first->expert,
             {outputs, DType::f32, {rows, w.ne[1]}});
    for (Index i = 0; i < rows; ++i) std::memcpy(first[i].to, outputs + i * out_bytes, out_bytes);
  }
}

}  // namespace cliffless::ggml
