#include "platform/buffer.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace cliffless {

Buffer::Buffer(Index bytes) : size_(bytes) {
  constexpr Index kHugePage = Index{2} << 20;
  const Index alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, greater(bytes, 1)) != 0) throw std::bad_alloc();
  data_.reset(static_cast<std::byte*>(memory));
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
}

void Buffer::Free::operator()(std::byte* data) const { std::free(data); }

}  // namespace cliffless
