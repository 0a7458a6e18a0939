#include "buffers.hpp"

#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "api/packed_storage.hpp"
#include "host.hpp"
#include "mapped_pages.hpp"
#include "platform/numa.hpp"

namespace cliffless::ggml {
namespace {

/// A tensor that arrives whole is packed in its own place, so a buffer is one mapping, in huge
/// pages. Anything else lies there as ggml expects.
struct Contents {
  struct Packed {
    PackedMatrix matrix;
    /// A copy with memory of its own, once another operation has needed the plain bytes.
    std::optional<PackedMatrix> moved{};
    bool was_read = false;

    const PackedMatrix& current() const { return moved ? *moved : matrix; }
  };

  Buffer memory;
  std::mutex mutex{};
  std::map<const void*, Packed> packed{};
};

Contents& contents_of(ggml_backend_buffer_t buffer) {
  return *static_cast<Contents*>(buffer->context);
}

const char* weights_name(ggml_backend_buffer_type_t /*type*/) { return "CLIFFLESS"; }

bool is_packable(const ggml_tensor& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor);
  return dtype && tensor.view_src == nullptr && tensor.ne[3] == 1 && elements_of(tensor) > 0 &&
         static_cast<Index>(tensor.nb[1]) == bytes_of(*dtype, tensor.ne[0]) &&
         tensor.nb[2] == tensor.nb[1] * tensor.ne[1];
}

MutableView matrices_at(const ggml_tensor& whole, const void* data) {
  return {const_cast<void*>(data), *dtype_of(whole),
          whole.ne[2] == 1 ? Dims{whole.ne[1], whole.ne[0]}
                           : Dims{whole.ne[2], whole.ne[1], whole.ne[0]}};
}

void unpack_to(const ggml_tensor& whole, const PackedMatrix& matrix, void* data) {
  unpack(matrix, matrices_at(whole, data), {.threads = 1});
}

std::size_t room_for(ggml_backend_buffer_type_t /*type*/, const ggml_tensor* tensor) {
  if (is_packable(*tensor))
    return packed_size(*dtype_of(*tensor), matrices_at(*tensor, nullptr).shape);
  Index bytes = gguf_dtype(tensor->type) ? span_of(*tensor) : 0;
  for (int axis = 1; axis < GGML_MAX_DIMS; ++axis)
    bytes = greater(bytes, static_cast<Index>(tensor->nb[axis]) * tensor->ne[axis]);
  return bytes;
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data,
                std::size_t offset, std::size_t size) {
  Contents& contents = contents_of(buffer);
  if (is_ours(*tensor) && static_cast<Index>(size) == span_of(*tensor)) {
    try {
      OpenMpTeam team = team_for_packing();
      const PackedMatrix matrix = pack_into(
          matrices_at(*tensor, data), static_cast<std::byte*>(tensor->data), &team, team.threads());
      drop_if_mapped(data, size);
      const std::lock_guard lock(contents.mutex);
      contents.packed.insert_or_assign(tensor->data, Contents::Packed{matrix});
      return;
    } catch (const std::exception& error) {
      report(tensor->name, error);  // It still works unpacked.
    }
  }
  make_plain(*tensor, true);
  std::memcpy(static_cast<std::byte*>(tensor->data) + offset, data, size);
}

void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data,
                std::size_t offset, std::size_t size) {
  Contents& contents = contents_of(buffer);
  const ggml_tensor& whole = whole_of(*tensor);
  if (static_cast<Index>(size) == span_of(whole)) {
    // A first reading, as for saving a model, leaves the weights as they are.
    const std::lock_guard lock(contents.mutex);
    const auto found = contents.packed.find(whole.data);
    if (found != contents.packed.end() && !std::exchange(found->second.was_read, true))
      return unpack_to(whole, found->second.current(), data);
  }
  make_plain(*tensor, false);
  std::memcpy(data, static_cast<const std::byte*>(tensor->data) + offset, size);
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t size) {
  ggml_backend_buffer buffer{};
  buffer.buft = type;
  buffer.size = size;
  buffer.iface.free_buffer = [](ggml_backend_buffer_t self) { delete &contents_of(self); };
  buffer.iface.get_base = [](ggml_backend_buffer_t self) -> void* {
    return contents_of(self).memory.data();
  };
  buffer.iface.set_tensor = set_tensor;
  buffer.iface.get_tensor = get_tensor;
  buffer.iface.clear = [](ggml_backend_buffer_t self, std::uint8_t value) {
    contents_of(self).packed.clear();
    std::memset(contents_of(self).memory.data(), value, self->size);
  };
  buffer.iface.reset = [](ggml_backend_buffer_t self) { contents_of(self).packed.clear(); };
  try {
    buffer.context = new Contents{Buffer(static_cast<Index>(size))};
    if (type->iface.is_host == nullptr) spread_over_nodes(contents_of(&buffer).memory);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  return new ggml_backend_buffer(buffer);  // The host deletes it.
}

}  // namespace

ggml_backend_buffer_type buffer_type(Holds holds, ggml_backend_dev_t device) {
  ggml_backend_buffer_type type{};
  type.device = device;
  type.iface.get_name = weights_name;
  type.iface.alloc_buffer = allocate;
  type.iface.get_alignment = [](ggml_backend_buffer_type_t) -> std::size_t { return kCacheLine; };
  if (holds == Holds::weights) {
    type.iface.get_alloc_size = room_for;
  } else {
    type.iface.get_name = [](ggml_backend_buffer_type_t) { return "CLIFFLESS_Host"; };
    type.iface.is_host = [](ggml_backend_buffer_type_t) { return true; };
  }
  return type;
}

bool is_in_weights(const ggml_tensor& tensor) {
  const ggml_backend_buffer* buffer = whole_of(tensor).buffer;
  return buffer != nullptr && buffer->buft->iface.get_name == weights_name;
}

bool is_ours(const ggml_tensor& tensor) { return is_in_weights(tensor) && is_packable(tensor); }

Weights weights_of(const ggml_tensor& tensor, bool as_stack) {
  Contents& contents = contents_of(tensor.buffer);
  const std::lock_guard lock(contents.mutex);
  const auto found = contents.packed.find(tensor.data);
  Weights weights = found != contents.packed.end() ? Weights(found->second.current())
                                                   : Weights(matrices_at(tensor, tensor.data));
  if (as_stack && tensor.ne[2] == 1) {
    weights.view.shape = {1, tensor.ne[1], tensor.ne[0]};
    weights.view.strides = contiguous_strides(weights.view.shape);
  }
  return weights;
}

void make_plain(const ggml_tensor& tensor, bool is_written) {
  if (!is_in_weights(tensor)) return;
  const ggml_tensor& whole = whole_of(tensor);
  Contents& contents = contents_of(whole.buffer);
  const std::lock_guard lock(contents.mutex);
  const auto found = contents.packed.find(whole.data);
  if (found == contents.packed.end()) return;
  if (Contents::Packed& packed = found->second; !packed.moved) {
    Buffer copy(packed.matrix.bytes());
    std::memcpy(copy.data(), whole.data, copy.size());
    packed.moved.emplace(std::make_shared<const PackedMatrix::Storage>(PackedMatrix::Storage{
        packed.matrix.dtype(), packed.matrix.shape(), copy.size(), std::move(copy)}));
    unpack_to(whole, *packed.moved, whole.data);
  }
  if (is_written) contents.packed.erase(found);
}

}  // namespace cliffless::ggml
