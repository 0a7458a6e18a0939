// ggml's tensors. These use its types and none of its symbols.
#pragma once

#include <ggml-backend-impl.h>

#include <cliffless/dtype.hpp>
#include <optional>

#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "io/gguf.hpp"

namespace cliffless::ggml {

/// For the types that weights may have.
inline std::optional<DType> dtype_of(const ggml_tensor& tensor) {
  std::optional<DType> dtype = gguf_dtype(tensor.type);
  if (dtype) dtype = as_weights(*dtype, tensor.ne[0]);
  return dtype && (is_quantized(*dtype) || (is_real(*dtype) && *dtype != DType::f64))
             ? dtype
             : std::nullopt;
}

inline bool is_view(const ggml_tensor& node) {
  return node.op == GGML_OP_NONE || node.op == GGML_OP_RESHAPE || node.op == GGML_OP_VIEW ||
         node.op == GGML_OP_PERMUTE || node.op == GGML_OP_TRANSPOSE;
}

/// Whether there is anything to do for it.
inline bool is_computed(const ggml_tensor& node) {
  return !is_view(node) && (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

/// The tensor that has its memory.
inline const ggml_tensor& whole_of(const ggml_tensor& tensor) {
  return *(tensor.view_src != nullptr ? tensor.view_src : &tensor);
}

inline Index elements_of(const ggml_tensor& tensor) {
  return tensor.ne[0] * tensor.ne[1] * tensor.ne[2] * tensor.ne[3];
}

/// From its first byte to its last. For a type in blocks that we lack, it is an upper bound.
inline Index span_of(const ggml_tensor& tensor) {
  if (elements_of(tensor) == 0) return 0;
  const Index block = gguf_dtype(tensor.type) ? block_size(*gguf_dtype(tensor.type)) : 1;
  Index bytes = tensor.ne[0] / block * static_cast<Index>(tensor.nb[0]);
  for (int axis = 1; axis < GGML_MAX_DIMS; ++axis)
    bytes += (tensor.ne[axis] - 1) * static_cast<Index>(tensor.nb[axis]);
  return bytes;
}

inline bool share_memory(const ggml_tensor& a, const ggml_tensor& b) {
  const Index apart =
      reinterpret_cast<std::intptr_t>(a.data) - reinterpret_cast<std::intptr_t>(b.data);
  return apart >= 0 ? apart < span_of(b) : -apart < span_of(a);
}

/// Whether `holds(source)` for any of a node's sources.
template <class Predicate>
bool any_source(const ggml_tensor& node, Predicate holds) {
  return std::ranges::any_of(
      node.src, [&](const ggml_tensor* source) { return source != nullptr && holds(*source); });
}

}  // namespace cliffless::ggml
