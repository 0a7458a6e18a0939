// Where a call runs, and the way of its operands there and back.
#pragma once

#include <memory>

#include "api/checks.hpp"
#include "core/problem.hpp"

namespace cliffless {

inline bool asks_for_device(const Options& options) {
  return options.device.kind != Device::Kind::cpu || options.queue.handle != nullptr;
}

/// On the CPU it does nothing. The views that it is given have been checked.
class Placement {
 public:
  /// Operands may be null. `home` is the queue of packed weights on a device.
  Placement(const char* op, const Options& options, std::initializer_list<const View*> operands,
            const gpu::Home* home = nullptr)
      : options_(options) {
    const auto on_device = [](const View* view) {
      return view != nullptr && view->device.kind != Device::Kind::cpu;
    };
    const auto* first = std::ranges::find_if(operands, on_device);
    if (first != operands.end() || asks_for_device(options))
      open(op, first != operands.end() ? *first : nullptr, home);
  }

  /// Null on the CPU.
  gpu::Stream* stream() const { return away_ ? &open_stream() : nullptr; }

  /// The operand where the call runs. One that is not `used` is not copied.
  const View& input(const Named& operand, bool used = true) {
    return away_ ? bring(operand, used) : operand.view;
  }
  /// The same for the output, which is copied there only if it `is_read`.
  const View& output(const Named& operand, bool is_read) {
    return away_ ? bring_output(operand, is_read) : operand.view;
  }

  /// Plans and runs a simplified problem with a non-empty output, and finishes.
  void run(Problem problem, const Arguments& arguments, int threads);

  /// Brings the output back if it is in host memory, and gives the caller its event.
  void finish() {
    if (away_) close();
  }

 private:
  struct Away;
  struct Delete {
    void operator()(Away* away) const;
  };

  void open(const char* op, const View* on_device, const gpu::Home* home);
  gpu::Stream& open_stream() const;
  const View& bring(const Named& operand, bool used);
  const View& bring_output(const Named& operand, bool is_read);
  void close();

  const Options& options_;
  std::unique_ptr<Away, Delete> away_;
};

}  // namespace cliffless
