#include "api/placement.hpp"

#include <list>

#include "api/run.hpp"
#include "core/text.hpp"
#include "gpu/transfer.hpp"

namespace cliffless {

struct Placement::Away : Pooled {
  std::unique_ptr<gpu::Stream> stream;
  std::list<gpu::Copy> copies{};
  /// If the output is in host memory.
  const View* host_output = nullptr;
  const gpu::Copy* output = nullptr;
};

void Placement::Delete::operator()(Away* away) const { delete away; }

void Placement::open(const char* op, const View* on_device, const gpu::Home* home) {
  Queue queue = options_.queue;
  if (queue.handle == nullptr && home != nullptr) {
    if (options_.device.kind != Device::Kind::cpu && options_.device != home->device) {
      refuse(op, ": the weights are packed on ", to_string(home->device), ", not on ",
             to_string(options_.device));
    }
    queue.kind = home->device.kind;
    queue.handle = home->queue.get();
  }
  Device device = options_.device.kind != Device::Kind::cpu ? options_.device
                  : home != nullptr                         ? home->device
                  : on_device != nullptr                    ? on_device->device
                                                            : Device{};
  // OpenCL's queues know their device.
  if (queue.handle != nullptr && (queue.kind == Device::Kind::opencl || queue.kind != device.kind))
    device = {queue.kind};
  // This comes first: in a forked child, it throws before any lock is taken.
  std::unique_ptr<gpu::Stream> stream = gpu::open_stream(device, queue);
  away_.reset(new Away{{}, std::move(stream)});
}

gpu::Stream& Placement::open_stream() const { return *away_->stream; }

const View& Placement::bring(const Named& operand, bool used) {
  const auto& [op, name, view] = operand;
  gpu::Stream& stream = open_stream();
  if (view.device.kind == Device::Kind::cpu || is_empty(view.shape)) {
    const bool copied = used && !is_empty(view.shape);
    return away_->copies.emplace_back(copied ? gpu::upload(stream, view) : gpu::placeholder(view))
        .view;
  }
  if (view.device.kind != stream.device().id.kind) {
    refuse(op, ": ", name, " is in ", name_of(view.device.kind), " memory, but the call runs on ",
           to_string(stream.device().id));
  }
  if (stream.device().is_cuda() && view.device != stream.device().id) {
    refuse(op, ": ", name, " is on ", to_string(view.device), ", but the call runs on ",
           to_string(stream.device().id));
  }
  if (check_region(operand).context != stream.context()) {
    refuse(op, ": ", name, " is in another context than the call's queue; give the call a queue ",
           "of its operands' context, and pack weights with such a queue");
  }
  return view;
}

const View& Placement::bring_output(const Named& operand, bool is_read) {
  if (operand.view.device.kind != Device::Kind::cpu) return bring(operand, true);
  away_->host_output = &operand.view;
  away_->output = &away_->copies.emplace_back(is_read ? gpu::upload(open_stream(), operand.view)
                                                      : gpu::room_for(open_stream(), operand.view));
  return away_->output->view;
}

void Placement::run(Problem problem, const Arguments& arguments, int threads) {
  problem.set_device(away_ ? open_stream().device().id : Device{});
  run_problem(problem, arguments, options_.plan, {options_.executor, stream()}, threads);
  finish();
}

void Placement::close() {
  if (away_->output != nullptr) gpu::download(open_stream(), *away_->output, *away_->host_output);
  open_stream().finish();
}

}  // namespace cliffless
