#include "cpu/quant/rounded.hpp"

#include "platform/parallel.hpp"

namespace cliffless::cpu {

RoundedRows round_rows(const Target& target, Round round, FunctionRef<Matrix(Index)> row,
                       Index rows, Index k, std::byte* room, const Context& context, int threads) {
  constexpr Index kTaskTerms = 8192;
  auto* rounded = reinterpret_cast<RoundedChunk*>(room);
  const Index tasks = std::clamp<Index>(rows * k / kTaskTerms, 1, lesser(rows, Index{4} * threads));
  parallel_stretches(context, tasks, threads, [&](Index task) {
    alignas(kCacheLine) float wide[kChunk];
    for (Index i = rows * task / tasks; i < rows * (task + 1) / tasks; ++i) {
      const Matrix x = row(i);
      const bool in_place =
          x.is_plain(DType::f32) && reinterpret_cast<std::uintptr_t>(x.data) % alignof(float) == 0;
      for (Index first = 0; first < k; first += kChunk) {
        const Index depth = lesser(k - first, kChunk);
        if (!in_place)
          target.f32[x.dtype].widen(x.from(0, first).strided(), 1, depth, {wide, 0}, true);
        round(in_place ? reinterpret_cast<const float*>(x.data) + first : wide, depth,
              rounded + first / kChunk * rows + i);
      }
    }
  });
  return {rounded, rows};
}

}  // namespace cliffless::cpu
