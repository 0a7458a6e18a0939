#include "buffers.hpp"

#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "platform/buffer.hpp"

namespace cliffless::ggml {
namespace {

/// A tensor that arrives whole is packed, and its place in `memory` is never touched, so it takes
/// no pages. Anything else lies there as ggml expects.
struct Contents {
  Buffer memory;
  std::mutex mutex{};
  std::map<const void*, std::vector<PackedMatrix>> packed{};

  std::span<const PackedMatrix> find(const ggml_tensor& tensor) {
    const std::lock_guard lock(mutex);
    const auto found = packed.find(tensor.data);
    return found != packed.end() ? found->second : std::span<const PackedMatrix>();
  }

  void keep(const ggml_tensor& tensor, std::vector<PackedMatrix> matrices) {
    const std::lock_guard lock(mutex);
    packed[tensor.data] = std::move(matrices);
  }
};

Contents& contents_of(ggml_backend_buffer_t buffer) {
  return *static_cast<Contents*>(buffer->context);
}

const char* weights_name(ggml_backend_buffer_type_t /*type*/) { return "CLIFFLESS"; }

const ggml_tensor& whole_of(const ggml_tensor* tensor) {
  return *(tensor->view_src != nullptr ? tensor->view_src : tensor);
}

std::size_t size_in_bytes(const ggml_tensor& whole) { return whole.nb[2] * whole.ne[2]; }

void unpack_to(const ggml_tensor& whole, std::span<const PackedMatrix> matrices, void* data) {
  OpenMpTeam team = team_of(1);
  Index index = 0;
  for (const PackedMatrix& matrix : matrices)
    unpack(matrix, matrix_of(whole, index++, data), {.executor = &team});
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data,
                std::size_t offset, std::size_t size) {
  Contents& contents = contents_of(buffer);
  if (is_ours(*tensor) && size == size_in_bytes(*tensor)) {
    try {
      OpenMpTeam team = team_of(default_threads());
      std::vector<PackedMatrix> matrices;
      matrices.reserve(tensor->ne[2]);
      for (Index i = 0; i < tensor->ne[2]; ++i)
        matrices.push_back(pack(matrix_of(*tensor, i, data), {.executor = &team}));
      return contents.keep(*tensor, std::move(matrices));
    } catch (const std::exception& error) {
      report(tensor->name, error);  // It still works unpacked.
    }
  }
  const ggml_tensor& whole = whole_of(tensor);
  if (const auto matrices = contents.find(whole); !matrices.empty()) {
    unpack_to(whole, matrices, whole.data);
    contents.keep(whole, {});
  }
  std::memcpy(static_cast<std::byte*>(tensor->data) + offset, data, size);
}

void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data,
                std::size_t offset, std::size_t size) {
  const ggml_tensor& whole = whole_of(tensor);
  const auto matrices = contents_of(buffer).find(whole);
  const auto* bytes = static_cast<const std::byte*>(whole.data);
  Buffer unpacked;
  if (!matrices.empty()) {
    if (size == size_in_bytes(whole)) return unpack_to(whole, matrices, data);
    unpacked = Buffer(static_cast<Index>(size_in_bytes(whole)));
    unpack_to(whole, matrices, unpacked.data());
    bytes = unpacked.data();
  }
  std::memcpy(data, bytes + tensor->view_offs + offset, size);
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
  if (holds == Holds::results) {
    type.iface.get_name = [](ggml_backend_buffer_type_t) { return "CLIFFLESS_Host"; };
    type.iface.is_host = [](ggml_backend_buffer_type_t) { return true; };
  }
  return type;
}

bool is_ours(const ggml_tensor& tensor) {
  const std::optional<DType> dtype = dtype_of(tensor);
  if (tensor.buffer == nullptr || tensor.buffer->buft->iface.get_name != weights_name || !dtype)
    return false;
  return tensor.view_src == nullptr && tensor.ne[3] == 1 &&
         static_cast<Index>(tensor.nb[1]) == bytes_of(*dtype, tensor.ne[0]) &&
         tensor.nb[2] == tensor.nb[1] * tensor.ne[1];
}

std::span<const PackedMatrix> packed_matrices(const ggml_tensor& tensor) {
  return contents_of(tensor.buffer).find(tensor);
}

MutableView matrix_of(const ggml_tensor& tensor, Index index, const void* data) {
  return {static_cast<std::byte*>(const_cast<void*>(data)) + index * tensor.nb[2],
          *dtype_of(tensor),
          {tensor.ne[1], tensor.ne[0]}};
}

}  // namespace cliffless::ggml
