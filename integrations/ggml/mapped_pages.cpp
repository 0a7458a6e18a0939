#include "mapped_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <vector>

#include "core/arithmetic.hpp"

namespace cliffless::ggml {

void drop_if_mapped(const void* data, std::size_t size) {
  // Reading a tensor may have brought back its neighbours, up to a huge page of the file.
  constexpr Index kHugePage = Index{2} << 20;
  const Index page = sysconf(_SC_PAGESIZE);
  const auto address = std::bit_cast<Index>(data);
  const Index origin = address / kHugePage * kHugePage;
  const Index end = address + static_cast<Index>(size) - origin;
  std::vector<std::uint64_t> entries(round_up(end, kHugePage) / page);
  const int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (map < 0) return;
  const bool is_read = pread(map, entries.data(), entries.size() * 8, origin / page * 8) > 0;
  close(map);
  if (!is_read) return;
  const auto is_of_a_file = [&](Index at) {
    return at >= 0 && at < std::ssize(entries) && (entries[at] >> 61 & 1) != 0;
  };

  Index first = (address - origin) / page;
  Index last = first;
  while (is_of_a_file(last)) ++last;
  if (last * page < end) return;
  while (is_of_a_file(first - 1)) --first;
  madvise(std::bit_cast<void*>(origin + first * page), (last - first) * page, MADV_DONTNEED);
}

}  // namespace cliffless::ggml
