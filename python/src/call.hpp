// One call from Python: its options, and for arrays on a device their queue and events.
#pragma once

#include "bindings.hpp"

namespace cliffless::python {

class Call {
 public:
  /// `device` is None, a device's name, or a PyOpenCL queue.
  Call(const char* op, std::string_view accuracy, Threads threads, PlanText plan,
       nb::handle device);

  /// The call waits for what is being written to it, and takes its queue if it has none yet.
  Array uses(Array array) {
    if (array.view.device.kind != Device::Kind::cpu) wait_for(array);
    return array;
  }

  /// For an operand that is on a device.
  void check_not_on_cpu() const;

  /// As `as_output`. A new array is on the device if an operand is.
  Array output(nb::handle out, nb::handle out_dtype, DType usual, const Dims& shape,
               Types types = Types::real);

  /// Calls the library with the options, while other Python threads go on.
  template <class Work>
  void run(const Array& result, Work work) {
    prepare(result);
    without_gil([&] { work(options_); });
    if (event_ != nullptr) pass_event(result);
  }

 private:
  void wait_for(const Array& array);
  void prepare(const Array& result);
  void pass_event(const Array& result);

  const char* op_;
  Options options_;
  nb::object queue_;
  bool wants_cpu_ = false;
  bool has_device_arrays_ = false;
  std::vector<nb::object> events_;
  std::vector<void*> handles_;
  void* event_ = nullptr;
};

}  // namespace cliffless::python
