#pragma once

#include <bit>

#include "gpu/cuda/context.hpp"

namespace cliffless::gpu::cuda {

/// A buffer's handle is its address.
class CudaStream final : public Stream {
 public:
  /// Null is the legacy default stream, which is the library's own.
  CudaStream(Context& context, Object handle, Allocator* allocator = nullptr)
      : context_(context), handle_(handle), allocator_(allocator) {}

  const DeviceInfo& device() const override { return context_.info(); }
  const void* context() const override { return nullptr; }
  /// A caller's stream may be destroyed before the memory is, so it is not kept.
  Home home() const override { return {device().id, nullptr}; }

  Handle allocate(Index bytes, const void* initial) override;
  void with_workspace(Index bytes, FunctionRef<void(void*)> use) override;
  void write(const void* memory, Index offset, std::span<const std::byte> from) override;
  void read(const void* memory, Index offset, std::span<std::byte> to) override;
  void launch(const Program& program, const Launch& launch) override;
  void wait() override;
  void finish() override {}

  Context& primary() const { return context_; }
  Object handle() const { return handle_; }
  Allocator* allocator() const { return allocator_; }

 private:
  Context& context_;
  Object handle_;
  Allocator* allocator_;
};

/// Memory for the work that is put in a stream while this lives. It comes from the host's
/// allocator, or else from the device's pool in the stream's order, so that nothing waits and a
/// graph can hold it.
class Scratch {
 public:
  Scratch(CudaStream& stream, Index bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// A multiple of 256, or null if it has no bytes.
  void* data() const { return std::bit_cast<void*>(address_); }
  void clear(Index offset, Index bytes) const;

 private:
  CudaStream& stream_;
  Context::Current current_;
  Address address_ = 0;
  /// As the host's allocator gave it.
  void* lent_ = nullptr;
  Index lent_bytes_ = 0;
  /// On a device that has no pools.
  Handle allocated_;
};

}  // namespace cliffless::gpu::cuda
