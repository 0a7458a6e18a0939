// The two families for quantized weights. Both prepare tm x kc activations, and then go along a
// few panels of weights at a time, decoding each chunk once for all the rows.
#include <cstring>

#include "cpu/dense/costs.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kParameters = {kDepthParameter};

template <bool kRounded>
using Record = std::conditional_t<kRounded, Int8Kernel, DequantizingKernel>;

/// One row's chunk of activations, as each family keeps it.
template <bool kRounded>
constexpr Index kChunkBytes = kRounded ? sizeof(RoundedChunk) : kChunkStride * sizeof(float);

/// What a task keeps in its scratch memory, in this order.
template <bool kRounded>
struct Regions {
  Index decoded;
  Index sums;
  Index activations;

  Regions(const Product& part, const Blocking& blocking) {
    const Index width = part.kernel->nr;
    const Index chunks = ceil_div(lesser(part.k, blocking.kc), kChunk);
    decoded = round_up(width * kDecodedRowBytes, kCacheLine);
    sums = round_up((kRounded ? 1 : chunks) * part.m * width * Index{sizeof(float)}, kCacheLine);
    activations = part.m * chunks * kChunkBytes<kRounded>;
  }
};

template <bool kRounded>
bool decodes_in_registers(const Product& part) {
  const auto& functions = part.kernel_as<Record<kRounded>>().formats[part.b.dtype];
  if constexpr (kRounded) {
    return part.m <= functions.fused_rows;
  } else {
    return part.m == 1 && functions.multiply_row != nullptr;
  }
}

template <bool kRounded>
void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  // Decoding is repaid by as many rows as leave room for eight chunks of each.
  const BlockSizes& blocks = whole.model->blocks;
  const Index chunks = greater(blocks.resident, kRounded ? blocks.deep : 0) / kChunkBytes<kRounded>;
  const Index rows = lesser(whole.m, kRounded ? round_up(chunks / 8, 48) : 16);
  offer({.tm = rows, .tn = whole.n, .kc = chunks / rows * kChunk});
}

const char* refusal(const Product& /*whole*/, const Blocking& /*blocking*/) { return nullptr; }

template <bool kRounded>
Index scratch(const Product& part, const Blocking& blocking) {
  const Regions<kRounded> regions(part, blocking);
  return regions.decoded + regions.sums + regions.activations;
}

template <bool kRounded>
double cost(const Product& whole, const Product& part, const Blocking& /*blocking*/) {
  const Coefficients& cost = part.model->cost;
  const MicroKernel& kernel = *part.kernel;
  const double steps = to_double(round_up(part.n, kernel.nr) / kernel.lanes) * to_double(part.k);
  const double rows = to_double(part.m);
  const double bands = to_double(ceil_div(part.m, kernel.mr));
  const double multiply =
      kRounded ? cost.int8_step * part.kernel_as<Int8Kernel>().formats[part.b.dtype].work * rows
               : cost.dequantized_step * bands + cost.gemm_fma * rows;
  // In registers, decoding has a quarter of the instructions: no stores, and no loads after them.
  const double decode =
      decode_cost(part) -
      (decodes_in_registers<kRounded>(part) ? 0.75 * cost.decoded_step * steps : 0);
  const double prepare = rows * to_double(part.k) *
                         (kRounded ? cost.rounded_activation : cost.copied_vector / kernel.lanes);
  const double fetch = distance_of_b(whole) * to_double(bytes_of(part.b.dtype, part.n * part.k));
  return overlapped(steps * multiply + decode, fetch) + prepare +
         cost.copy_call * to_double(ceil_div(part.n, kernel.nr));
}

template <bool kRounded>
class Groups {
 public:
  Groups(const Product& part, const Blocking& blocking, const TaskState& task)
      : part_(part),
        blocking_(blocking),
        kernel_(part.kernel_as<Record<kRounded>>().formats[part.b.dtype]),
        lanes_(part.lanes()),
        regions_(part, blocking),
        rounded_(task.rounded),
        decoded_(task.scratch),
        partial_(reinterpret_cast<float*>(task.scratch + regions_.decoded)),
        copy_(task.scratch + regions_.decoded + regions_.sums) {}

  void run(const Epilogue<float>& sums) {
    const Index panels = ceil_div(part_.n, lanes_);
    const Index groups = panels / kQuantPanels;
    // Where memory sets the pace, a group takes a panel from each quarter of the weights: that
    // makes four long runs. Otherwise it takes neighbours, which share the lines of C.
    const bool apart = part_.packed && part_.m <= 16;
    for (Index first = 0; first < part_.k; first += blocking_.kc) {
      const Product block = part_.slice(first, blocking_.kc);
      prepare(block, first);
      const Epilogue<float> c = continued(sums, first);
      for (Index group = 0; group < groups; ++group) {
        multiply(block,
                 {(apart ? group : group * kQuantPanels) * lanes_, (apart ? groups : 1) * lanes_,
                  kQuantPanels},
                 c);
      }
      if (const Index left = panels % kQuantPanels; left > 0)
        multiply(block, {(panels - left) * lanes_, lanes_, left}, c);
    }
  }

 private:
  /// `count` panels, from column `first` and `spacing` columns apart.
  struct Group {
    Index first;
    Index spacing;
    Index count;

    /// A short group repeats its last panel.
    Index column(Index panel) const { return first + lesser(panel, count - 1) * spacing; }
  };

  const std::byte* activations(Index k) const { return activations_ + k / kChunk * chunk_stride_; }

  /// The activations of a block that begins at term `first`.
  void prepare(const Product& block, Index first) {
    const bool in_registers = decodes_in_registers<kRounded>(block);
    const auto pair_rows =
        kRounded && !in_registers ? block.kernel_as<Int8Kernel>().pair_rows : nullptr;
    const auto given = [&](Index k) {
      return rounded_.first + (first + k) / kChunk * rounded_.stride;
    };
    if (rounded_.first != nullptr && pair_rows == nullptr &&
        (!in_registers || rounded_.stride == block.m)) {
      activations_ = reinterpret_cast<const std::byte*>(given(0));
      chunk_stride_ = rounded_.stride * kChunkBytes<kRounded>;
      return;
    }
    activations_ = copy_;
    chunk_stride_ = block.m * kChunkBytes<kRounded>;
    for (Index k = 0; k < block.k; k += kChunk) {
      std::byte* to = copy_ + k / kChunk * chunk_stride_;
      if (rounded_.first != nullptr) {
        std::memcpy(to, given(k), chunk_stride_);
      } else {
        convert(block.slice(k, kChunk), to);
      }
      if (pair_rows != nullptr) pair_rows(reinterpret_cast<RoundedChunk*>(to), block.m);
    }
  }

  void convert(const Product& chunk, std::byte* to) const {
    const auto widen = chunk.target->f32[chunk.a.dtype].widen;
    if constexpr (!kRounded) {
      widen(chunk.a.strided(), chunk.m, chunk.k, {reinterpret_cast<float*>(to), kChunkStride},
            true);
    } else {
      constexpr Index kRows = 16;
      alignas(kCacheLine) float rows[kRows][kChunkStride];
      for (Index first = 0; first < chunk.m; first += kRows) {
        const Index count = lesser(chunk.m - first, kRows);
        widen(chunk.a.from(first, 0).strided(), count, chunk.k, {rows[0], kChunkStride}, true);
        for (Index i = 0; i < count; ++i)
          kernel_.round(rows[i], chunk.k, reinterpret_cast<RoundedChunk*>(to) + first + i);
      }
    }
  }

  void multiply(const Product& block, const Group& group, const Epilogue<float>& c) const {
    const Index width = kQuantPanels * lanes_;
    PanelPointers panels{{}, {block.model->prefetch.quantized, block.model->prefetch.into_l1}};
    for (int j = 0; j < kQuantPanels; ++j) panels.at[j] = block.b.from(0, group.column(j)).data;
    if (kRounded) std::memset(partial_, 0, regions_.sums);
    if (!decodes_in_registers<kRounded>(block)) {
      multiply_decoded(block, group, panels, c);
    } else if (block.packed) {
      multiply_packed(block, 0, block.k, panels);
    } else {
      multiply_interleaving(block, group);
    }
    const Index chunks = kRounded ? 1 : ceil_div(block.k, kChunk);
    const Index calls = group.spacing == lanes_ ? 1 : group.count;
    for (Index j = 0; j < calls; ++j) {
      const Index column = group.column(j);
      block.target->f32.add_chunks(partial_ + j * lanes_, width, block.m * width, chunks, block.m,
                                   lesser(calls == 1 ? width : lanes_, block.n - column),
                                   {c.data + column, c.row_stride, c.alpha, c.beta});
    }
  }

  /// `depth` terms from term `k`, which the panels begin with.
  void multiply_packed(const Product& block, Index k, Index depth,
                       const PanelPointers& panels) const {
    if constexpr (kRounded) {
      kernel_.multiply_packed(reinterpret_cast<const RoundedChunk*>(activations(k)), block.m,
                              panels, depth, partial_);
    } else {
      kernel_.multiply_row(reinterpret_cast<const float*>(activations(k)), panels, depth,
                           partial_ + k / kChunk * kQuantPanels * lanes_);
    }
  }

  /// The same for weights that are not packed, of which it packs a chunk at a time into L1.
  void multiply_interleaving(const Product& block, const Group& group) const {
    // Meanwhile the next group's rows are fetched, in the order of their addresses. Memory must
    // never idle: so interleaving fetches the first half of them, and multiplying the second.
    const Index panel_bytes = bytes_of(block.b.dtype, kChunk * lanes_);
    const std::byte* first_half = block.b.from(0, group.first + kQuantPanels * lanes_).data;
    const Index half = bytes_of(block.b.dtype, block.b.col_stride * lanes_ * kQuantPanels / 2);
    PanelPointers panels{};
    for (Index k = 0; k < block.k; k += kChunk) {
      for (int j = 0; j < kQuantPanels; ++j, first_half += panel_bytes / 2) {
        std::byte* to = decoded_ + j * panel_bytes;
        if (j < group.count) interleave_chunk(block, group.column(j), k, to, first_half, true);
        panels.at[j] = j < group.count ? to : decoded_;
      }
      // The kernel fetches four panels' worth, of which the first two came with the last chunk.
      panels.prefetch.distance = static_cast<Index>(
          reinterpret_cast<std::uintptr_t>(first_half + half) -
          reinterpret_cast<std::uintptr_t>(decoded_ + kQuantPanels * panel_bytes));
      multiply_packed(block, k, lesser(block.k - k, kChunk), panels);
    }
  }

  void multiply_decoded(const Product& block, const Group& group, PanelPointers panels,
                        const Epilogue<float>& c) const {
    const Index width = kQuantPanels * lanes_;
    const Index chunk_bytes = bytes_of(block.b.dtype, kChunk * block.packed_width());
    NextWeights next{panels, block.packed ? chunk_bytes : 0};
    for (Index k = 0; k < block.k; k += kChunk) {
      // A few rows of C with each chunk.
      for (Index i = k / kChunk * 16; i < lesser(block.m, k / kChunk * 16 + 16); ++i) {
        for (Index col = 0; col < width; col += 16)
          __builtin_prefetch(c.data + i * c.row_stride + group.first + col, 1, 2);
      }
      const Index depth = lesser(block.k - k, kChunk);
      for (int j = 0; j < kQuantPanels; ++j) {
        std::byte* to = decoded_ + j * lanes_ * kDecodedRowBytes;
        if (block.packed) {
          block.target->quant->formats[block.b.dtype].decode(panels.at[j], depth, to);
          next.first.at[j] = panels.at[j] += chunk_bytes;
        } else {
          DecodedPanel panel;
          const Matrix later = block.b.from(0, group.column(j) + width);
          interleave_chunk(block, group.column(j), k, panel.bytes,
                           later.data + bytes_of(later.dtype, k * lanes_), false);
          block.target->quant->formats[block.b.dtype].decode(panel.bytes, depth, to);
          next.first.at[j] = to;
        }
      }
      if constexpr (kRounded) {
        kernel_.multiply(reinterpret_cast<const RoundedChunk*>(activations(k)), block.m, decoded_,
                         depth, partial_, next);
      } else {
        kernel_.multiply(reinterpret_cast<const float*>(activations(k)), block.m, decoded_, depth,
                         partial_ + k / kChunk * block.m * width, next);
      }
    }
  }

  const Product& part_;
  const Blocking& blocking_;
  const typename Record<kRounded>::ForFormat& kernel_;
  Index lanes_;
  Regions<kRounded> regions_;
  RoundedRows rounded_;
  std::byte* decoded_;
  /// The sums of a group: of each chunk apart, if they must join C in order.
  float* partial_;
  std::byte* copy_;
  /// That copy, or the call's own rounded rows.
  const std::byte* activations_ = nullptr;
  Index chunk_stride_ = 0;
};

template <bool kRounded>
void compute(const Product& part, const Blocking& blocking, const Epilogue<float>& sums,
             const TaskState& task) {
  Groups<kRounded>(part, blocking, task).run(sums);
}

template <bool kRounded>
constexpr Family make_family(std::string_view name) {
  return {.name = name,
          .role = kRounded ? MicroKernel::Role::int8 : MicroKernel::Role::dequantizing,
          .takes = kRounded ? kQuantized | kOnlyRelaxed : kQuantized,
          .parameters = kParameters,
          .variants = variants<kRounded>,
          .refusal = refusal,
          .scratch = scratch<kRounded>,
          .cost = cost<kRounded>,
          .compute_f32 = compute<kRounded>};
}

}  // namespace

constinit const Family kDequantizing = make_family<false>("qfloat");
constinit const Family kInt8 = make_family<true>("qint");

}  // namespace cliffless::cpu
