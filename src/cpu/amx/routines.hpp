// What a matrix unit gives its drivers. Both operands are bf16 in the layout `pairs`.
//
// A step takes kMatrixStep terms. It sums the even ones and the odd ones apart, each in order from
// zero, and then adds the sum of the two to the accumulator. It flushes subnormals.
#pragma once

#include "cpu/attention/routines.hpp"
#include "cpu/quant/routines.hpp"

namespace cliffless::cpu {

/// The side of a register tile of sums, and of the square of four that the kernel works on.
inline constexpr Index kMatrixTile = 16;
inline constexpr Index kMatrixSquare = 2 * kMatrixTile;
inline constexpr Index kSquareSums = kMatrixSquare * kMatrixSquare;
inline constexpr Index kMatrixStep = 32;
/// The most terms that one accumulator takes, within the error bound of products.
inline constexpr Index kMatrixChunk = 32768;

/// The operand of `ldtilecfg`.
struct alignas(kCacheLine) TileConfiguration {
  std::uint8_t palette;
  std::uint8_t start_row;
  std::uint8_t reserved[14];
  std::uint16_t row_bytes[16];
  std::uint8_t rows[16];
};

/// A row-major C = alpha·sums + beta·C, or alpha·sums + bias.
struct MatrixOutput {
  void* data;
  Index row_stride;
  bool is_bf16;
  float alpha;
  float beta;
  /// Null, or a value for each column, in whole squares.
  const float* bias;
};

/// The kernel goes through it in squares. It reads whole tiles and steps, so both operands must be
/// padded with zeros along K, and with anything along M and N. Strides count words.
struct MatrixBlock {
  Index m;
  Index n;
  Index steps;
  const float* a;
  Index a_stride;
  /// Panels that are a square wide.
  const float* b;
  Index panel_stride;
  /// Whether it goes down each panel of B in turn, or else along each band of A.
  bool by_panels;
  /// Row-major squares in that order. The sums start from them if `resumes`, and end there if `c`
  /// is null.
  float* sums;
  bool resumes;
  const MatrixOutput* c;
  /// Whether both are worth prefetching.
  bool has_far_sums = false;
};

/// Attention's scores for a band of rows, in squares that follow each other along the keys.
struct ScoreSquares {
  float* data;
  Index rows;
  Index count;
  /// What each square is yet to be multiplied by. It is positive.
  const float* factors;
};

struct MatrixSoftmax {
  /// Multiplies a square by `scale`, and caps it unless `cap` is 0. Then it applies the masks,
  /// which count from its first key, and whose bias has rows kScoreRowStride apart.
  void (*adjust)(float* square, Index rows, float scale, float cap, const RowMasks& masks);
  /// Sets each row's peak and sum, and writes its weights as rows of `pairs`.
  void (*exponentiate)(const ScoreSquares& scores, const Running& running, float* weights,
                       Index stride);
};

struct MatrixKernel : MicroKernel {
  /// Asks the system for the tile registers, for the whole process.
  bool (*request)();
  /// The other functions run between these two, on the same thread. `begin` saves the
  /// configuration that it finds, and `end` brings that back.
  void (*begin)(TileConfiguration& found);
  void (*end)(const TileConfiguration& found);
  /// A turn of `ahead` is a step.
  void (*multiply)(const MatrixBlock& block, Lookahead& ahead);
  /// Adds to one square with the same roundings, but on FMAs, which honour subnormals. The rows of
  /// `a` are kChunkStride apart, and those of `b` a square.
  void (*multiply_widened)(const float* a, Index rows, const float* b, Index depth, float* sums);
  /// Rounds a packed panel of quantized weights into half a panel of `pairs`. It returns what
  /// PairPacking's functions would, or less.
  ByFormat<int (*)(const std::byte* panel, Index depth, Prefetch how, float* to)> decode;
  MatrixSoftmax softmax;
};

/// Holds the tile registers for one task.
class TileScope {
 public:
  explicit TileScope(const MatrixKernel& kernel) : kernel_(kernel) { kernel.begin(found_); }
  ~TileScope() { kernel_.end(found_); }
  TileScope(const TileScope&) = delete;
  TileScope& operator=(const TileScope&) = delete;

 private:
  TileConfiguration found_;
  const MatrixKernel& kernel_;
};

}  // namespace cliffless::cpu
