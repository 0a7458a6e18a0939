// Tensors from host memory to a device and back. Only their elements are touched, never the gaps.
#pragma once

#include "gpu/device.hpp"

namespace cliffless::gpu {

/// A tensor on a device with no gaps. Its axes lie in the order of the host's, and a stride of 0
/// stays so.
struct Copy {
  Handle memory;
  View view;
};

/// These take non-empty views.
Copy upload(Stream& stream, const View& host);
Copy room_for(Stream& stream, const View& host);
void download(Stream& stream, const Copy& copy, const View& host);

/// With no memory: for an operand that is not read.
Copy placeholder(const View& host);

/// Between two non-empty views in host memory, of one type and shape.
void copy_elements(const View& from, const View& to);

}  // namespace cliffless::gpu
