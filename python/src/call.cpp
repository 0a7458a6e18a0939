#include "call.hpp"

#include <cliffless/cuda.hpp>
#include <cliffless/device.hpp>

#include "cuda.hpp"
#include "gpu/device.hpp"
#include "opencl.hpp"
#include "torch.hpp"

namespace cliffless::python {

void* FrameworkAllocator::allocate(std::int64_t bytes) {
  const nb::gil_scoped_acquire gil;
  const auto made = nb::borrow<nb::tuple>(cuda_helper("workspace")(like_, bytes));
  void* memory = PyLong_AsVoidPtr(nb::handle(made[1]).ptr());
  arrays_[memory] = made[0];
  return memory;
}

void FrameworkAllocator::release(void* memory, std::int64_t /*bytes*/) noexcept {
  const nb::gil_scoped_acquire gil;
  arrays_.erase(memory);
}

Call::Call(const char* op, std::string_view accuracy, Threads threads, PlanText plan,
           nb::handle device)
    : op_(op), options_(options_of(op, accuracy, threads, plan)) {
  if (device.is_none()) return;
  if (nb::isinstance<nb::str>(device)) {
    options_.device = parse_device(nb::cast<std::string_view>(device));
    wants_cpu_ = options_.device == Device{};
  } else if (is_opencl_queue(device)) {
    queue_ = nb::borrow(device);
  } else {
    refuse_type(op, ": device must be a name such as 'opencl', or a PyOpenCL queue, not ",
                nb::inst_name(device).c_str());
  }
}

void Call::check_not_on_cpu() const {
  if (wants_cpu_)
    refuse(op_, ": device is 'cpu', but an operand is on a device; fetch it, or leave device out");
}

void Call::uses(const PackedMatrix& weights) {
  if (weights.device() != Device{}) check_not_on_cpu();
  has_cuda_weights_ = weights.device().kind == Device::Kind::cuda;
}

void Call::wait_for(const Array& array) {
  check_not_on_cpu();
  has_device_arrays_ = true;
  if (const nb::object own = array.object.attr("queue"); !queue_ && !own.is_none()) queue_ = own;
  for (const nb::handle event : array.object.attr("events")) {
    events_.push_back(nb::borrow(event));
    handles_.push_back(handle_of(event));
  }
}

void Call::order_after(const Array& array) {
  check_not_on_cpu();
  const nb::object own = cuda_helper("stream_of")(array.object);
  const Queue queue = cuda::stream(
      own.is_none() ? nullptr : static_cast<CUstream_st*>(PyLong_AsVoidPtr(own.ptr())));
  if (!first_) {
    first_ = array.object;
    first_device_ = array.view.device;
    options_.queue = queue;
    if (!own.is_none()) options_.queue.allocator = &allocator_.emplace(first_);
  }
  // One on another device is left for the library to refuse.
  const bool foreign = queue.handle != options_.queue.handle && array.view.device == first_device_;
  if (foreign)
    cuda_helper("export")(array.object, reinterpret_cast<std::uintptr_t>(options_.queue.handle));
  waits_ = waits_ || foreign || own.is_none();
}

void Call::wait() const { gpu::open_stream(first_device_, options_.queue)->wait(); }

Array Call::output(nb::handle out, nb::handle out_dtype, DType usual, const Dims& shape,
                   Types types) {
  return uses(as_output(op_, out, out_dtype, usual, shape, types,
                        has_device_arrays_ && queue_ ? queue_
                        : first_                     ? first_
                                                     : tensor_));
}

void Call::prepare(const Array& result) {
  if (tensor_) {
    if (first_ || has_cuda_weights_)
      refuse(op_, ": a tensor is on the CPU, and another operand on a CUDA device; move one");
    options_.executor = &team_.emplace(torch_team());
  }
  if (has_device_arrays_ && !queue_)
    refuse(op_, ": the PyOpenCL arrays have no queue; use with_queue(), or pass device=queue");
  if (!queue_) return;
  options_.queue = {Device::Kind::opencl, handle_of(queue_), handles_,
                    result.view.device.kind != Device::Kind::cpu ? &event_ : nullptr};
}

void Call::pass_event(const Array& result) {
  opencl_helper("add_event")(result.object, reinterpret_cast<std::uintptr_t>(event_));
}

}  // namespace cliffless::python
