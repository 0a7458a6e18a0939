#include "platform/pooled.hpp"

#include <memory_resource>

#include "core/lazy.hpp"

namespace cliffless {
namespace {

constinit Lazy<std::pmr::synchronized_pool_resource> lazy_pool;

std::pmr::memory_resource& pool() {
  return lazy_pool.get([] { return std::pmr::new_delete_resource(); });
}

}  // namespace

// NOLINTNEXTLINE(misc-new-delete-overloads)
void* Pooled::operator new(std::size_t bytes) { return pool().allocate(bytes); }
void Pooled::operator delete(void* memory, std::size_t bytes) { pool().deallocate(memory, bytes); }

}  // namespace cliffless
