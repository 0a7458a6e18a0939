// A family of dense kernels is a driver: it says how one task computes one tile of C, in cache
// blocks, on any micro-kernel of one role. How C is cut into tasks, batches, the split along K,
// beta, bias and the output's type and strides are common to all.
#pragma once

#include <cstddef>

#include "core/kernel.hpp"
#include "cpu/dense/product.hpp"
#include "cpu/quant/rounded.hpp"

namespace cliffless::cpu {

/// A plan's parameters. Every family has the first five, and its own choice of the others.
struct Blocking {
  /// 1: compute Cᵀ = Bᵀ·Aᵀ. The other parameters apply after this.
  Index swap = 0;
  /// A task's tile of C.
  Index tm = 0;
  Index tn = 0;
  /// How many times each thread's last tile is halved, so that faster cores can take more.
  Index taper = 0;
  /// If not 0, a task takes this many chunks of K instead of all.
  Index split = 0;
  /// Cache blocks.
  Index mc = 0;
  Index nc = 0;
  Index kc = 0;
  /// Each 0 or 1.
  Index copy_a = 0;
  Index copy_b = 0;
  Index prefetch = 0;
  /// Of Strassen's algorithm.
  Index levels = 0;
  /// "team". 1: tiles take turns, and the family shares each one among the threads.
  Index shared_packing = 0;
};

inline constexpr Index kLargestValue = Index{1} << 24;
inline constexpr Parameter kDepthParameter =
    Parameter::block("kc", kLargestValue, kChunk, &Blocking::kc);
inline constexpr Parameter kCopyAParameter = Parameter::flag("copy_a", &Blocking::copy_a);

/// What a running task has, beside its plan.
struct TaskState {
  /// As many bytes as Family::scratch asked for.
  std::byte* scratch;
  /// With shared packing, the threads that it shares its tile among.
  const Context* context = nullptr;
  int threads = 1;
  /// For a family that takes kRepeats. With a count of 1, it still leads to the next product.
  Repeat repeat{};
  /// Whether that one comes from memory.
  bool from_memory = false;
  /// For a product that `finishes_itself`, in the shape of its C. Its data may be null.
  Matrix bias{};
  /// For kInt8: the tile's A, if the call has rounded it.
  RoundedRows rounded{};
};

/// Applies the product to the accumulators at `sums`, and leaves its own `c` alone. Complex ones
/// are pairs of `T`. If `sums` has no data, the product `finishes_itself`.
template <class T>
using Compute = void (*)(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
                         const TaskState& task);

/// What a family multiplies, as a set of bits.
enum Takes : unsigned {
  kReal = 1,
  kComplex = 2,
  kQuantized = 4,
  kOnlyRelaxed = 8,
  kRepeats = 16,
  kPairs = 32
};

/// Units for tasks' tiles, in real numbers.
inline Index rows_of_kernel(const Product& p) {
  return greater(p.kernel->mr, p.kernel->a_layout.width);
}
inline Index columns_of_kernel(const Product& p) { return p.kernel->nr; }
inline Index columns_of_gemm(const Product& p) { return p.target->gemm(p.accumulator).nr; }

struct Family {
  std::string_view name;
  MicroKernel::Role role;
  unsigned takes = kReal;
  /// The terms that it sums in registers before adding them to C.
  Index chunk = kChunk;
  std::span<const Parameter> parameters{};
  /// Tasks' tiles are best in multiples of these.
  Index (*row_unit)(const Product& product) = rows_of_kernel;
  Index (*col_unit)(const Product& product) = columns_of_kernel;
  /// Whether `swap` changes the order of summation.
  bool swap_mirrors = false;

  /// Offers its choices of its own parameters, each with the largest tile that suits.
  void (*variants)(const Product& whole, FunctionRef<void(const Blocking&)> offer);
  const char* (*refusal)(const Product& whole, const Blocking& blocking);
  /// Bytes that `compute` needs for one tile.
  Index (*scratch)(const Product& part, const Blocking& blocking);
  /// Cycles that `compute` takes for one tile, on one thread; and with shared packing, on several.
  double (*cost)(const Product& whole, const Product& part, const Blocking& blocking);
  double (*shared_cost)(const Product& whole, const Product& part, const Blocking& blocking,
                        int threads) = nullptr;
  /// In a split along K, the chunks whose sums one call can store apart: see Epilogue. Null for 1.
  Index (*chunks_a_call)(const Product& part, const Blocking& blocking) = nullptr;
  Compute<float> compute_f32;
  Compute<double> compute_f64 = nullptr;

  /// What `kc` is a multiple of. A matrix unit resumes a chunk after any step.
  Index depth_unit() const { return role == MicroKernel::Role::matrix ? 32 : chunk; }

  template <class T>
  Compute<T> compute() const {
    if constexpr (sizeof(T) == sizeof(float)) {
      return compute_f32;
    } else {
      return compute_f64;
    }
  }
};

/// Register tiles on the operands where they lie: small products, and packed weights at few rows.
extern const Family kDirect;
/// The same tiles on a block of B in L2, with A read in place: middling and narrow products.
extern const Family kTiled;
/// The same tiles on a copy of A in L2, while B passes by: a few dozen rows.
extern const Family kResident;
/// Both operands packed: large products.
extern const Family kBlocked;
/// Few rows times a row-major B.
extern const Family kGemv;
/// Few rows times a column-major B.
extern const Family kDot;
/// Those two for complex products: few rows times a row-major B, and a row-major A times few
/// columns.
extern const Family kComplexGemv;
extern const Family kComplexDot;
/// Fewer multiplications: Strassen's algorithm, and for complex products 3M with or without it.
extern const Family kStrassen;
extern const Family kThreeProducts;
/// Quantized weights times f32 activations, and times activations rounded to 8 bits.
extern const Family kDequantizing;
extern const Family kInt8;
/// bf16 on a matrix unit, and whatever may be rounded to it.
extern const Family kMatrix;

/// What later blocks of K do to sums that an earlier one has updated.
template <class T>
Epilogue<T> continued(Epilogue<T> sums, Index k, Index row = 0) {
  return {sums.data + row * sums.row_stride, sums.row_stride, sums.alpha, k == 0 ? sums.beta : T{1},
          sums.chunk_stride};
}

}  // namespace cliffless::cpu
