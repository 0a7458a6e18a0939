// Activations that are rounded to 8 bits once, for all the tasks of a call.
#pragma once

#include "core/kernel.hpp"
#include "cpu/matrix.hpp"
#include "cpu/quant/routines.hpp"

namespace cliffless::cpu {

using Round = decltype(Int8Kernel::ForFormat::round);

/// Chunk c of row i is at first[c * stride + i].
struct RoundedRows {
  const RoundedChunk* first = nullptr;
  Index stride = 0;

  RoundedRows from(Index row) const { return {first + row, stride}; }
};

inline Index rounded_bytes(Index rows, Index k) {
  return round_up(rows * ceil_div(k, kChunk) * Index{sizeof(RoundedChunk)}, kCacheLine);
}

/// Rounds `k` terms of each row into `room`, on the calling thread if they are few.
RoundedRows round_rows(const Target& target, Round round, FunctionRef<Matrix(Index)> row,
                       Index rows, Index k, std::byte* room, const Context& context, int threads);

}  // namespace cliffless::cpu
