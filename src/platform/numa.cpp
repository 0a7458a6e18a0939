#include "platform/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "platform/topology.hpp"

namespace cliffless {

void spread_over_nodes(const Buffer& buffer) {
  if (topology().nodes.size() > 1) interleave(buffer, topology().nodes);
}

bool interleave(const Buffer& buffer, const std::set<int>& nodes) {
  // A smaller buffer does not start on a page.
  if (buffer.size() < Index{2} << 20) return false;
  int policy = MPOL_DEFAULT;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL);
  if (policy != MPOL_DEFAULT) return false;
  std::array<std::uint64_t, 16> mask{};  // Linux has at most 1024 nodes.
  for (const int node : nodes) mask.at(node / 64) |= std::uint64_t{1} << node % 64;
  const Index whole_pages = buffer.size() - buffer.size() % getpagesize();
  // The kernel reads one bit fewer than it is told. Pages that malloc reuses have to move.
  return syscall(SYS_mbind, buffer.data(), whole_pages, long{MPOL_INTERLEAVE}, mask.data(),
                 64 * mask.size() + 1, long{MPOL_MF_MOVE}) == 0;
}

}  // namespace cliffless
