// The plug-in's two types of buffer: one that packs weights, and plain memory for results.
#pragma once

#include <cliffless/linear.hpp>
#include <span>

#include "host.hpp"

namespace cliffless::ggml {

enum class Holds { weights, results };

ggml_backend_buffer_type buffer_type(Holds holds, ggml_backend_dev_t device);

/// Whether it is a whole matrix, or a stack of them, of a type that we pack, in a buffer for
/// weights. The host also asks about tensors that have no memory yet.
bool is_ours(const ggml_tensor& tensor);

/// One for each matrix of such a tensor, or none if it lies unpacked at its `data`.
std::span<const PackedMatrix> packed_matrices(const ggml_tensor& tensor);

/// A matrix of such a tensor as ggml lays it out, if its bytes start at `data`.
MutableView matrix_of(const ggml_tensor& tensor, Index index, const void* data);

}  // namespace cliffless::ggml
