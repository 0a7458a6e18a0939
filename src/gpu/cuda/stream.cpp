#include "gpu/cuda/stream.hpp"

namespace cliffless::gpu::cuda {

Handle CudaStream::allocate(Index bytes, const void* initial) {
  const Context::Current current(context_);
  Address address = 0;
  check(cu().MemAlloc(&address, bytes), device(), "allocate ", bytes, " bytes");
  // Freeing waits for the device.
  Handle memory = context_.own(std::bit_cast<Object>(address), [](Object held) {
    return cu().MemFree(std::bit_cast<Address>(held));
  });
  if (initial != nullptr)
    write(memory.get(), 0, {static_cast<const std::byte*>(initial), static_cast<Size>(bytes)});
  return memory;
}

void CudaStream::with_workspace(Index bytes, FunctionRef<void(void*)> use) {
  use(Scratch(*this, bytes).data());
}

void CudaStream::write(const void* memory, Index offset, std::span<const std::byte> from) {
  const Context::Current current(context_);
  check(cu().MemcpyHtoDAsync(std::bit_cast<Address>(memory) + offset, from.data(), from.size(),
                             handle_),
        device(), "write its memory");
  wait();
}

void CudaStream::read(const void* memory, Index offset, std::span<std::byte> to) {
  const Context::Current current(context_);
  check(
      cu().MemcpyDtoHAsync(to.data(), std::bit_cast<Address>(memory) + offset, to.size(), handle_),
      device(), "read its memory");
  wait();
}

void CudaStream::launch(const Program& program, const Launch& launch) {
  const Context::Current current(context_);
  Object function = context_.function_of(program);
  auto [memory, call, groups] = launch;
  std::array<void*, std::tuple_size_v<decltype(Launch::memory)> + 1> arguments{};
  for (std::size_t i = 0; i < memory.size(); ++i) arguments[i] = static_cast<void*>(&memory[i]);
  arguments.back() = &call;
  for (; call.first_group < groups; call.first_group += context_.most_groups()) {
    check(cu().LaunchKernel(function, lesser(context_.most_groups(), groups - call.first_group), 1,
                            1, program.threads, 1, 1, 0, handle_, arguments.data(), nullptr),
          device(), "launch ", program.name);
  }
}

void CudaStream::wait() {
  const Context::Current current(context_);
  check(cu().StreamSynchronize(handle_), device(), "finish its work");
}

Scratch::Scratch(CudaStream& stream, Index bytes) : stream_(stream), current_(stream.primary()) {
  if (bytes == 0) return;
  if (Allocator* host = stream.allocator()) {
    lent_bytes_ = bytes + 255;
    lent_ = host->allocate(lent_bytes_);
    address_ = round_up(std::bit_cast<Index>(lent_), 256);
  } else if (Object pool = stream.primary().pool()) {
    check(cu().MemAllocFromPoolAsync(&address_, bytes, pool, stream.handle()), stream.device(),
          "allocate a workspace of ", bytes, " bytes");
  } else {
    allocated_ = stream.allocate(bytes, nullptr);
    address_ = std::bit_cast<Address>(allocated_.get());
  }
}

Scratch::~Scratch() {
  if (lent_ != nullptr) {
    stream_.allocator()->release(lent_, lent_bytes_);
  } else if (address_ != 0 && !allocated_) {
    cu().MemFreeAsync(address_, stream_.handle());
  }
}

void Scratch::clear(Index offset, Index bytes) const {
  check(cu().MemsetD8Async(address_ + offset, 0, bytes, stream_.handle()), stream_.device(),
        "clear a workspace");
}

}  // namespace cliffless::gpu::cuda
