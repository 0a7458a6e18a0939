// One call from Python: its options, and its arrays' threads, queue and events, or stream.
#pragma once

#include <cliffless/linear.hpp>
#include <map>

#include "bindings.hpp"
#include "platform/openmp_team.hpp"

namespace cliffless::python {

/// Workspace on a CUDA device, as arrays of the framework whose stream the call takes.
class FrameworkAllocator final : public Allocator {
 public:
  explicit FrameworkAllocator(nb::handle like) : like_(like) {}

  void* allocate(std::int64_t bytes) override;
  void release(void* memory, std::int64_t bytes) noexcept override;

 private:
  nb::handle like_;
  std::map<void*, nb::object> arrays_;
};

class Call {
 public:
  /// `device` is None, a device's name, or a PyOpenCL queue.
  Call(const char* op, std::string_view accuracy, Threads threads, PlanText plan,
       nb::handle device);

  /// The call waits for what is being written to it, and takes its queue if it has none yet.
  Array uses(Array array) {
    if (array.view.device.kind == Device::Kind::opencl) wait_for(array);
    if (array.view.device.kind == Device::Kind::cuda) order_after(array);
    if (array.is_tensor && array.view.device == Device{} && !tensor_) tensor_ = array.object;
    return array;
  }
  void uses(const PackedMatrix& weights);

  /// As `as_output`. A new array is on the device if an operand is, and a tensor if one is.
  Array output(nb::handle out, nb::handle out_dtype, DType usual, const Dims& shape,
               Types types = Types::real);

  /// Calls the library with the options, while other Python threads go on.
  template <class Work>
  void run(const Array& result, Work work) {
    prepare(result);
    without_gil([&] {
      work(options_);
      if (waits_) wait();
    });
    if (event_ != nullptr) pass_event(result);
  }

 private:
  void check_not_on_cpu() const;
  void wait_for(const Array& array);
  void order_after(const Array& array);
  void wait() const;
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
  /// The first operand on a CUDA device, whose stream the call takes.
  nb::object first_;
  Device first_device_;
  std::optional<FrameworkAllocator> allocator_;
  /// Whether some framework knows nothing of that stream.
  bool waits_ = false;
  bool has_cuda_weights_ = false;
  /// The first of PyTorch's tensors on the CPU, on whose threads the call runs.
  nb::object tensor_;
  std::optional<OpenMpTeam> team_;
};

}  // namespace cliffless::python
