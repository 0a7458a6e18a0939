#include "platform/scratch.hpp"

#include <array>
#include <bit>

#include "platform/per_thread.hpp"

namespace cliffless {
namespace {

struct Kept {
  std::array<Buffer, 4> buffers;
};

/// Sizes grow in few steps. Blocks that fill L2 get a huge page, which spreads evenly over its
/// sets where small pages would not.
Index size_class(Index bytes) {
  constexpr Index kHugePage = Index{2} << 20;
  if (bytes > 128 << 10) return round_up(bytes, kHugePage);
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(bytes)));
}

}  // namespace

Scratch::Scratch(Use use, Index bytes) {
  if (bytes == 0) return;
  if (Kept* kept = per_thread<Kept>()) {
    home_ = &kept->buffers[static_cast<std::size_t>(use)];
    buffer_ = std::move(*home_);
  }
  if (buffer_.size() < bytes) {
    buffer_ = Buffer();
    buffer_ = Buffer(size_class(bytes));
  }
}

Scratch::~Scratch() {
  if (home_ != nullptr) *home_ = std::move(buffer_);
}

}  // namespace cliffless
