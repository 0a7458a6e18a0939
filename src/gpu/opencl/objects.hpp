// Asking, owning and failing, for any of OpenCL's objects.
#pragma once

#include <unistd.h>

#include "core/text.hpp"
#include "gpu/device.hpp"
#include "gpu/opencl/api.hpp"

namespace cliffless::gpu::opencl {

/// The answer of a clGet...Info function; empty if it fails.
template <class T, class Function, class... Subject>
std::vector<T> ask_all(Function function, Subject... subject) {
  Size bytes = 0;
  if (function(subject..., 0, nullptr, &bytes) != 0) return {};
  std::vector<T> values(bytes / sizeof(T));
  if (function(subject..., bytes, values.data(), nullptr) != 0) return {};
  return values;
}

/// Zero if it fails.
template <class T, class Function, class... Subject>
T ask(Function function, Subject... subject) {
  T value{};
  return function(subject..., sizeof value, &value, nullptr) == 0 ? value : T{};
}

template <class Function, class... Subject>
std::string ask_text(Function function, Subject... subject) {
  std::vector<char> letters = ask_all<char>(function, subject...);
  letters.push_back(0);
  return letters.data();
}

/// A forked child leaves its parent's objects alone.
inline Handle own(Object object, Status (*release)(Object)) {
  return {object, [release](Object held) {
            if (held != nullptr && getpid() == cl().process) release(held);
          }};
}

/// `doing` is as in "cannot read a buffer".
template <class... Parts>
void check(Status status, const DeviceInfo& device, const Parts&... doing) {
  if (status == 0) return;
  const std::string message = concat(device.title(), " cannot ", doing..., ": ", name_of(status));
  if (status == MEM_OBJECT_ALLOCATION_FAILURE || status == OUT_OF_HOST_MEMORY ||
      status == INVALID_BUFFER_SIZE)
    throw DeviceMemoryError(concat(message, "; it is out of memory (it has ",
                                   device.memory_bytes >> 20, " MB, and a buffer may take ",
                                   device.largest_allocation >> 20, ')'));
  throw DeviceError(message);
}

}  // namespace cliffless::gpu::opencl
