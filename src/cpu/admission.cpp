#include "cpu/admission.hpp"

#include <atomic>
#include <cstdio>

#include "core/lazy.hpp"
#include "core/text.hpp"
#include "cpu/amx/routines.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

constexpr Index kDepth = 64;

/// x·xᵀ for rows of integers that bf16 and q8_0 hold, and whose sums are exact in any order. Each
/// block's largest is 127, so rounding it to 8 bits changes nothing.
class Trial {
 public:
  Trial(Index rows, Index cols)
      : rows_(rows), cols_(cols), x_(greater(rows, cols) * kDepth), sums_(rows * cols) {
    for (Index i = 0; i < std::ssize(x_); ++i)
      x_[i] = static_cast<float>(i % 32 == 5 ? 127 : i * i % 251 - 125);
  }

  void run(const MatrixKernel& kernel) {
    std::vector<float> a(x_.size() / 2);
    (*kernel.pair_packing)[DType::f32].rows({x_.data(), kDepth, 1}, rows_, kDepth,
                                            {a.data(), kDepth / 2});
    Lookahead none{};
    const TileScope scope(kernel);
    kernel.multiply({rows_, cols_, kDepth / kMatrixStep, a.data(), kDepth / 2,
                     panel(kernel, kernel.b_layout).data(), 0, false, sums_.data(), false, nullptr},
                    none);
  }

  void run(const PackedGemmKernel<float>& kernel) {
    Lookahead none{};
    kernel.multiply({rows_,
                     cols_,
                     kDepth,
                     panel(kernel, kernel.a_layout).data(),
                     0,
                     {panel(kernel, kernel.b_layout).data(), 0, 0},
                     {sums_.data(), cols_, 1, 0}},
                    none);
  }

  void run(const Int8Kernel& kernel, const QuantRoutines& quant) {
    std::vector<std::uint8_t> blocks;
    for (Index i = 0; i < cols_ * kDepth; ++i) {
      if (i % 32 == 0) blocks.insert(blocks.end(), {0x00, 0x3C});  // A scale of 1.
      blocks.push_back(static_cast<std::uint8_t>(static_cast<int>(x_[i])));
    }
    const Index row_bytes = bytes_of(DType::q8_0, kDepth);
    const QuantRoutines::ForFormat& format = quant.formats[DType::q8_0];
    std::vector<DecodedPanel> decoded(kQuantPanels);
    std::byte* const panels = decoded.front().bytes;
    for (Index j = 0; j < cols_; j += kernel.lanes) {
      DecodedPanel packed;
      format.interleave(reinterpret_cast<const std::byte*>(&blocks[j * row_bytes]), row_bytes,
                        kernel.lanes, kDepth, packed.bytes, {packed.bytes});
      format.decode(packed.bytes, kDepth, panels + j * kDecodedRowBytes);
    }
    const Int8Kernel::ForFormat& functions = kernel.formats[DType::q8_0];
    std::vector<RoundedChunk> a(rows_);
    for (Index i = 0; i < rows_; ++i) functions.round(&x_[i * kDepth], kDepth, &a[i]);
    if (kernel.pair_rows != nullptr) kernel.pair_rows(a.data(), rows_);
    functions.multiply(a.data(), rows_, panels, kDepth, sums_.data(), {});
  }

  bool is_right() const {
    for (Index at = 0; at < rows_ * cols_; ++at) {
      float sum = 0;
      for (Index k = 0; k < kDepth; ++k)
        sum += x_[at / cols_ * kDepth + k] * x_[at % cols_ * kDepth + k];
      if (sum != sums_[at]) return false;
    }
    return true;
  }

 private:
  std::vector<float> panel(const MicroKernel& kernel, Layout layout) const {
    std::vector<float> words(layout.width * kDepth / 2);
    (*kernel.pair_packing)[DType::f32].panels({x_.data(), 1, kDepth}, kDepth, layout.width,
                                              {words.data(), layout.width, 0, layout.width});
    if (layout.kind == Layout::Kind::quads)
      kernel.pair_packing->to_quads(words.data(), 1, kDepth / 2, layout.width);
    return words;
  }

  Index rows_;
  Index cols_;
  std::vector<float> x_;
  std::vector<float> sums_;
};

constinit Lazy<const char*> matrix_unit_verdict;
/// A bit for each Isa.
constinit std::atomic<unsigned> warned_of{0};

}  // namespace

const char* failed_check(const InstructionSet& set) {
  const MicroKernel& kernel = *set.own[0];
  Trial trial(kernel.mr, kernel.nr);
  if (const MatrixKernel* unit = set.matrix_unit()) {
    trial.run(*unit);
  } else if (kernel.role == MicroKernel::Role::int8) {
    trial.run(static_cast<const Int8Kernel&>(kernel), *set.target->quant);
  } else {
    trial.run(static_cast<const PackedGemmKernel<float>&>(kernel));
  }
  if (trial.is_right()) return nullptr;
  const unsigned bit = 1U << static_cast<unsigned>(set.isa);
  if ((warned_of.fetch_or(bit) & bit) == 0) {
    std::fputs(concat("cliffless: the ", name_of(set.isa),
                      " kernels gave a wrong result in their check, and are not used\n")
                   .c_str(),
               stderr);
  }
  return "it gave a wrong result in its check";
}

const char* not_admitted(const InstructionSet& set) {
  if (const char* reason = unavailable(set)) return reason;
  return set.on_trial ? failed_check(set) : nullptr;
}

const char* matrix_unit_refusal(const InstructionSet& set) {
  // Such a kernel never runs here, but is planned for when another CPU's timings are replayed.
  if (unavailable(set) != nullptr) return nullptr;
  return matrix_unit_verdict.get([&] {
    return set.matrix_unit()->request() ? failed_check(set)
                                        : "the system refuses the tile registers";
  });
}

}  // namespace cliffless::cpu
