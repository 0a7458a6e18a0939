// The GEMM micro-kernel on tile registers: 0 to 3 hold a square of sums, 4 and 5 a step of A, and 6
// and 7 one of B. While a square is summed, the vector units finish the one before.
#pragma once

#include "cpu/amx/routines.hpp"
#include "cpu/kernels/epilogue.hpp"
#include "cpu/kernels/rounding.hpp"

namespace cliffless::cpu {

/// `T` has the tile instructions.
template <class L, class E, class T>
class MatrixGemm {
  using V = typename L::F32;
  using Reg = typename V::Reg;
  using Memory = Access<L, float>;
  static constexpr Index kWords = kMatrixStep / 2;
  static constexpr Index kRowBytes = kMatrixSquare * Index{sizeof(float)};
  /// The steps that pass before a stored square can be read without a wait.
  static constexpr Index kStoreSteps = 2;
  static constexpr TileConfiguration kWholeTiles = {
      1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

  /// The rows of a square that are yet to go to a C of type `S`.
  template <class S>
  struct Unfinished {
    const float* sums = nullptr;
    S* c = nullptr;
    const float* bias = nullptr;
    Index rows = 0;
    Index cols = 0;

    CLIFFLESS_INLINE void finish(Index count, const MatrixOutput& how) {
      count = lesser(count, rows);
      rows -= count;
      if (cols == kMatrixSquare && bias == nullptr && how.beta == 0) {
        const Reg alpha = V::splat(how.alpha);
        for (; count > 0; --count, sums += kMatrixSquare, c += how.row_stride)
          store(V::mul(alpha, V::load(sums)), V::mul(alpha, V::load(sums + kMatrixTile)));
      }
      for (; count > 0; --count, sums += kMatrixSquare, c += how.row_stride) {
        const Reg low = scaled(0, how);
        const Reg high = cols > kMatrixTile ? scaled(kMatrixTile, how) : low;
        if (cols == kMatrixSquare) {
          store(low, high);
        } else {
          Memory::store_up_to(c, low, cols);
          if (cols > kMatrixTile) Memory::store_up_to(c + kMatrixTile, high, cols - kMatrixTile);
        }
      }
    }

    CLIFFLESS_INLINE void store(Reg low, Reg high) const {
      if constexpr (std::is_same_v<S, BFloat16>) {
        write_as(c, Rounding<E>::to_bf16(low, high));
      } else {
        V::store(c, low);
        V::store(c + kMatrixTile, high);
      }
    }

    CLIFFLESS_INLINE Reg scaled(Index j, const MatrixOutput& how) const {
      const Reg alpha = V::splat(how.alpha);
      const Reg sum = V::load(sums + j);
      if (bias != nullptr) return V::fma(alpha, sum, V::load(bias + j));
      if (how.beta == 0) return V::mul(alpha, sum);
      return V::fma(alpha, sum, V::mul(V::splat(how.beta), Memory::load_up_to(c + j, cols - j)));
    }
  };

  /// Calls visit(tile, its place in the square) for those of a square with kDown x kAcross tiles.
  template <int kDown, int kAcross, class Visit>
  CLIFFLESS_INLINE static void for_each_tile(Visit visit) {
    constexpr Index kLower = kMatrixTile * kMatrixSquare;
    visit(std::integral_constant<int, 0>{}, 0);
    if (kAcross > 1) visit(std::integral_constant<int, 1>{}, kMatrixTile);
    if (kDown > 1) visit(std::integral_constant<int, 2>{}, kLower);
    if (kDown > 1 && kAcross > 1) visit(std::integral_constant<int, 3>{}, kLower + kMatrixTile);
  }

  /// The operand that the next square does not share passes through L1.
  template <int kDown, int kAcross, bool kByPanels>
  CLIFFLESS_INLINE static void step(const float* a, Index a_stride, const float* b) {
    const Index a_bytes = a_stride * Index{sizeof(float)};
    T::template load<4, kByPanels>(a, a_bytes);
    T::template load<6, !kByPanels>(b, kRowBytes);
    T::template dot<0, 4, 6>();
    if (kAcross > 1) {
      T::template load<7, !kByPanels>(b + kMatrixTile, kRowBytes);
      T::template dot<1, 4, 7>();
    }
    if (kDown > 1) {
      T::template load<5, kByPanels>(a + kMatrixTile * a_stride, a_bytes);
      T::template dot<2, 5, 6>();
      if (kAcross > 1) T::template dot<3, 5, 7>();
    }
  }

  template <class S, bool kByPanels>
  [[gnu::noinline]] static void squares(const MatrixBlock& given, Lookahead& ahead) {
    const MatrixBlock block = given;
    const bool finishes = block.c != nullptr;
    const MatrixOutput how = finishes ? *block.c : MatrixOutput{};
    const Index rows_a_step = ceil_div(kMatrixSquare, greater(block.steps - kStoreSteps, 1));
    alignas(kCacheLine) float finished[kSquareSums];
    Unfinished<S> last;
    float* sums = block.sums;
    for (Index outer = 0; outer < (kByPanels ? block.n : block.m); outer += kMatrixSquare) {
      for (Index inner = 0; inner < (kByPanels ? block.m : block.n); inner += kMatrixSquare) {
        const Index i = kByPanels ? inner : outer;
        const Index j = kByPanels ? outer : inner;
        const Index rows = lesser(block.m - i, kMatrixSquare);
        const Index cols = lesser(block.n - j, kMatrixSquare);
        S* const c = finishes ? static_cast<S*>(how.data) + i * how.row_stride + j : nullptr;
        Fetches fetches(ahead);
        const auto multiply = [&]<int kDown, int kAcross>() CLIFFLESS_LAMBDA {
          for_each_tile<kDown, kAcross>([&](auto tile, Index at) CLIFFLESS_LAMBDA {
            block.resumes ? T::template load<tile>(sums + at, kRowBytes) : T::template zero<tile>();
          });
          const float* a = block.a + i * block.a_stride;
          const float* b = block.b + j / kMatrixSquare * block.panel_stride;
          for (Index turn = 0, row = 0; turn < block.steps;
               ++turn, a += kWords, b += kWords * kMatrixSquare) {
            step<kDown, kAcross, kByPanels>(a, block.a_stride, b);
            fetches.take_turn();
            if (turn < kStoreSteps || row >= kMatrixSquare) continue;
            last.finish(rows_a_step, how);
            for (const Index end = row + rows_a_step; block.has_far_sums && row < end; ++row) {
              if (finishes && row < rows)
                prefetch_tile<1, kMatrixSquare>(c + row * how.row_stride, 0);
              if (sums != nullptr)
                prefetch_bytes<kRowBytes>(sums + kSquareSums + row * kMatrixSquare);
            }
          }
          last.finish(kMatrixSquare, how);
          for_each_tile<kDown, kAcross>([&](auto tile, Index at) CLIFFLESS_LAMBDA {
            T::template store<tile>((finishes ? finished : sums) + at, kRowBytes);
          });
        };
        with_constant<2>(ceil_div(rows, kMatrixTile), [&](auto down) CLIFFLESS_LAMBDA {
          with_constant<2>(ceil_div(cols, kMatrixTile), [&](auto across) CLIFFLESS_LAMBDA {
            multiply.template operator()<decltype(down)::value, across>();
          });
        });
        ahead.next = fetches.next;
        if (sums != nullptr) sums += kSquareSums;
        if (finishes)
          last = {finished, c, how.bias != nullptr ? how.bias + j : nullptr, rows, cols};
      }
    }
    last.finish(kMatrixSquare, how);
  }

  CLIFFLESS_INLINE static bool is_ours(const TileConfiguration& config) {
    return __builtin_memcmp(&config, &kWholeTiles, sizeof config) == 0;
  }

 public:
  static bool request() { return T::request(); }

  static void begin(TileConfiguration& found) {
    T::read_configuration(found);
    if (!is_ours(found)) T::configure(&kWholeTiles);
  }

  static void end(const TileConfiguration& found) {
    if (found.palette == 0) return T::release();
    if (!is_ours(found)) T::configure(&found);
  }

  static void multiply(const MatrixBlock& block, Lookahead& ahead) {
    const auto run = [&]<class S>(S) CLIFFLESS_LAMBDA {
      block.by_panels ? squares<S, true>(block, ahead) : squares<S, false>(block, ahead);
    };
    block.c != nullptr&& block.c->is_bf16 ? run(BFloat16{}) : run(float{});
  }

  static void multiply_widened(const float* a, Index rows, const float* b, Index depth,
                               float* sums) {
    constexpr int kRows = 4;
    for (Index i = 0; i < rows; i += kRows) {
      for (Index first = 0; first < depth; first += kMatrixStep) {
        Tile<V, kRows, 2> even;
        Tile<V, kRows, 2> odd;
        even.clear();
        odd.clear();
        const auto add_term = [&](Tile<V, kRows, 2>& to, Index k) CLIFFLESS_LAMBDA {
          to.add_outer_product(
              [&](Index row) CLIFFLESS_LAMBDA {
                return V::splat(a[lesser(i + row, rows - 1) * kChunkStride + k]);
              },
              [&](Index half)
                  CLIFFLESS_LAMBDA { return V::load(b + k * kMatrixSquare + half * kMatrixTile); });
        };
        for (Index k = first; k < lesser(first + kMatrixStep, depth); k += 2) {
          add_term(even, k);
          if (k + 1 < depth) add_term(odd, k + 1);
        }
        even.each([&](Reg& sum, Index row, Index half) CLIFFLESS_LAMBDA {
          float* place = sums + (i + row) * kMatrixSquare + half * kMatrixTile;
          V::store(place, V::add(V::load(place), V::add(sum, odd.accumulators[row][half])));
        });
      }
    }
  }

  /// Instruction::probe, for the instruction's share that a vector's would be.
  static float probe(Index count, float seed) {
    TileConfiguration found;
    begin(found);
    alignas(kCacheLine) float square[kSquareSums] = {};
    for (; count > 0; count -= 4 * kProbedShare) {
      T::template dot<0, 4, 6>();
      T::template dot<1, 4, 7>();
      T::template dot<2, 5, 6>();
      T::template dot<3, 5, 7>();
    }
    T::template store<0>(square, kRowBytes);
    end(found);
    return square[0] + seed;
  }

  /// The instruction takes as long as this many FMAs, and so counts as that many in a probe.
  static constexpr Index kProbedShare = 32;
};

}  // namespace cliffless::cpu
