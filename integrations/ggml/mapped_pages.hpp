#pragma once

#include <cstddef>

namespace cliffless::ggml {

/// A mapped file's pages would count as the process's memory beside their packed copy. This unmaps
/// them until they are next read, if the kernel says that each is a file's, so nothing is lost.
void drop_if_mapped(const void* data, std::size_t size);

}  // namespace cliffless::ggml
