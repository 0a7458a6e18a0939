#include "gpu/opencl/stream.hpp"

#include <utility>

namespace cliffless::gpu::opencl {
namespace {

/// In one launch: some devices count them in 32 bits.
constexpr Index kMostThreads = Index{1} << 30;

class QueueStream final : public Stream {
 public:
  QueueStream(const DeviceInfo& info, std::shared_ptr<Programs> programs, const Queue& queue)
      : info_(info),
        programs_(std::move(programs)),
        queue_(queue),
        needs_events_(queue.event != nullptr ||
                      (ask<Flags>(cl().GetCommandQueueInfo, queue.handle, QUEUE_PROPERTIES) &
                       QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {}
  QueueStream(const QueueStream&) = delete;
  QueueStream& operator=(const QueueStream&) = delete;
  ~QueueStream() override { remember(nullptr); }

  const DeviceInfo& device() const override { return info_; }
  const void* context() const override {
    return ask<Object>(cl().GetCommandQueueInfo, queue_.handle, QUEUE_CONTEXT);
  }
  Home home() const override {
    check(cl().RetainCommandQueue(queue_.handle), info_, "keep a queue");
    return {info_.id, own(queue_.handle, cl().ReleaseCommandQueue)};
  }

  Handle allocate(Index bytes, const void* initial) override {
    // Not every driver holds to its own limit.
    Status status = bytes > info_.largest_allocation ? INVALID_BUFFER_SIZE : 0;
    Object memory = nullptr;
    if (status == 0) {
      memory = cl().CreateBuffer(const_cast<void*>(context()),
                                 MEM_READ_WRITE | (initial != nullptr ? MEM_COPY_HOST_PTR : 0),
                                 bytes, initial, &status);
    }
    check(status, info_, "allocate ", bytes, " bytes");
    return own(memory, cl().ReleaseMemObject);
  }

  void with_workspace(Index bytes, FunctionRef<void(void*)> use) override {
    use(bytes > 0 ? allocate(bytes, nullptr).get() : nullptr);
  }

  void write(const void* memory, Index offset, std::span<const std::byte> from) override {
    enqueue("write a buffer", cl().EnqueueWriteBuffer, memory, 1, offset, from.size(), from.data());
  }

  void read(const void* memory, Index offset, std::span<std::byte> to) override {
    enqueue("read a buffer", cl().EnqueueReadBuffer, memory, 1, offset, to.size(), to.data());
  }

  void launch(const Program& program, const Launch& launch) override {
    programs_->with_kernel(program, [&](Object kernel) {
      const auto set = [&](Count index, const auto& value) {
        check(cl().SetKernelArg(kernel, index, std::span(&value, 1).size_bytes(), &value), info_,
              "pass argument ", index, " to ", program.name);
      };
      for (Count i = 0; i < launch.memory.size(); ++i) set(i, launch.memory[i]);
      const Index most = kMostThreads / program.threads;
      for (Call call = launch.call; call.first_group < launch.groups; call.first_group += most) {
        set(launch.memory.size(), call);
        const Size local = program.threads;
        const Size global = local * lesser(most, launch.groups - call.first_group);
        const Status status =
            try_enqueue(cl().EnqueueNDRangeKernel, kernel, 1, nullptr, &global, &local);
        // Mali's driver says so only now, if the group needs more registers than it has.
        if (call.first_group == 0 &&
            (status == INVALID_WORK_GROUP_SIZE || status == OUT_OF_RESOURCES))
          throw GroupTooLarge(
              concat(info_.title(), " cannot launch ", program.name, ": ", name_of(status)),
              program.threads / 2);
        check(status, info_, "launch ", program.name);
      }
    });
  }

  void wait() override { check(cl().Finish(queue_.handle), info_, "finish its work"); }

  void finish() override {
    if (queue_.event == nullptr) return;
    if (last_ == nullptr) enqueue("make an event", cl().EnqueueMarkerWithWaitList);
    *queue_.event = std::exchange(last_, nullptr);
  }

 private:
  /// The first command waits for the caller's events, and each later one for the one before.
  template <class Function, class... Arguments>
  Status try_enqueue(Function function, Arguments... arguments) {
    const std::span<void* const> after = last_ != nullptr ? std::span(&last_, 1) : queue_.wait_for;
    Object event = nullptr;
    const Status status =
        function(queue_.handle, arguments..., after.size(), after.empty() ? nullptr : after.data(),
                 needs_events_ ? &event : nullptr);
    if (status == 0) remember(event);
    return status;
  }

  template <class Function, class... Arguments>
  void enqueue(const char* doing, Function function, Arguments... arguments) {
    check(try_enqueue(function, arguments...), info_, doing);
  }

  void remember(Object event) {
    if (last_ != nullptr) cl().ReleaseEvent(last_);
    last_ = event;
  }

  const DeviceInfo& info_;
  std::shared_ptr<Programs> programs_;
  Queue queue_;
  bool needs_events_;
  Object last_ = nullptr;
};

}  // namespace

std::unique_ptr<Stream> make_stream(const DeviceInfo& info, std::shared_ptr<Programs> programs,
                                    const Queue& queue) {
  return std::make_unique<QueueStream>(info, std::move(programs), queue);
}

}  // namespace cliffless::gpu::opencl
