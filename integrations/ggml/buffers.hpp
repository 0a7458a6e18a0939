// The plug-in's two types of buffer: one that packs weights, and plain memory for results.
#pragma once

#include <cliffless/linear.hpp>

#include "tensors.hpp"

namespace cliffless::ggml {

enum class Holds { weights, results };

ggml_backend_buffer_type buffer_type(Holds holds, ggml_backend_dev_t device);

/// Whether its memory is in a buffer for weights. The host also asks about tensors that have none
/// yet.
bool is_in_weights(const ggml_tensor& tensor);

/// Whether it is also a whole matrix, or a stack of them, of a type that we pack.
bool is_ours(const ggml_tensor& tensor);

/// Such a tensor, packed or not, as a matrix or as a stack. It lasts until the tensor next changes.
Weights weights_of(const ggml_tensor& tensor, bool as_stack);

/// Sees to it that a tensor's `data` is as ggml lays it out. Packed weights then take twice their
/// memory, unless they are to be written.
void make_plain(const ggml_tensor& tensor, bool is_written);

}  // namespace cliffless::ggml
