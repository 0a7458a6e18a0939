#include "mapped_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <vector>

#include "core/arithmetic.hpp"

namespace cliffless::ggml {
namespace {

bool drop(Index begin, Index end, Index page) {
  constexpr std::uint64_t kFileOrShared = std::uint64_t{1} << 61;
  std::vector<std::uint64_t> entries(greater(end - begin, 0) / page);
  std::ifstream map("/proc/self/pagemap", std::ios::binary);
  map.seekg(begin / page * 8)
      .read(reinterpret_cast<char*>(entries.data()), std::ssize(entries) * 8);
  return std::ranges::all_of(entries,
                             [](std::uint64_t entry) { return (entry & kFileOrShared) != 0; }) &&
         madvise(std::bit_cast<void*>(begin), entries.size() * page, MADV_DONTNEED) == 0;
}

}  // namespace

void drop_if_mapped(const void* data, std::size_t size) {
  const Index page = sysconf(_SC_PAGESIZE);
  const auto begin = std::bit_cast<Index>(data);
  const Index end = begin + static_cast<Index>(size);
  // Where the file lies in huge pages, reading a tensor has brought its neighbours back.
  constexpr Index kHugePage = Index{2} << 20;
  if (!drop(begin / kHugePage * kHugePage, round_up(end, kHugePage), page))
    drop(round_up(begin, page), end / page * page, page);
}

}  // namespace cliffless::ggml
