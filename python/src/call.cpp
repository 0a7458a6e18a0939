#include "call.hpp"

#include <cliffless/device.hpp>

#include "opencl.hpp"

namespace cliffless::python {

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

void Call::wait_for(const Array& array) {
  check_not_on_cpu();
  has_device_arrays_ = true;
  if (const nb::object own = array.object.attr("queue"); !queue_ && !own.is_none()) queue_ = own;
  for (const nb::handle event : array.object.attr("events")) {
    events_.push_back(nb::borrow(event));
    handles_.push_back(handle_of(event));
  }
}

Array Call::output(nb::handle out, nb::handle out_dtype, DType usual, const Dims& shape,
                   Types types) {
  return uses(as_output(op_, out, out_dtype, usual, shape, types,
                        has_device_arrays_ && queue_ ? queue_ : nb::handle()));
}

void Call::prepare(const Array& result) {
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
