// The two families for quantized weights. Both prepare tm x kc activations, and then go along a
// few panels of weights at a time, decoding each chunk once for all the rows.
#include <cstring>

#include "cpu/dense/costs.hpp"
#include "cpu/quant/panels.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kSettings = {kDepthSetting};

/// What a task keeps in its scratch memory, in this order.
struct Regions {
  Index decoded;
  Index sums;
  Index activations;

  Regions(const Product& part, const Blocking& blocking, Index chunk_bytes)
      : decoded(round_up(part.geometry().quant_width * kDecodedRowBytes, kCacheLine)),
        sums(round_up(part.m * part.geometry().quant_width * Index{sizeof(float)}, kCacheLine)),
        activations(part.m * ceil_div(lesser(part.k, blocking.kc), kChunk) * chunk_bytes) {}
};

/// One row's chunk of activations, as each family keeps it.
template <bool kRounded>
constexpr Index kChunkBytes = kRounded ? sizeof(RoundedChunk) : kChunkStride * sizeof(float);

bool decodes_in_registers(const Product& part) { return part.packed && part.m <= kFusedRows; }

template <bool kRounded>
void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, kRounded ? 96 : 16);
  offer({.tm = rows, .tn = whole.n, .kc = kBlockBytes / kChunkBytes<kRounded> / rows * kChunk});
}

const char* refusal(const Product& /*whole*/, const Blocking& blocking) {
  return blocking.kc % kChunk != 0 ? "kc is not a multiple of 256" : nullptr;
}

template <bool kRounded>
Index scratch(const Product& part, const Blocking& blocking) {
  const Regions regions(part, blocking, kChunkBytes<kRounded>);
  return regions.decoded + regions.sums + regions.activations;
}

template <bool kRounded>
double cost(const Product& whole, const Product& part, const Blocking& /*blocking*/) {
  const Geometry& g = part.geometry();
  const double steps = real(round_up(part.n, g.quant_width) / g.lanes) * real(part.k);
  const double rows = real(part.m);
  const double multiply =
      kRounded ? 0.1 + 0.22 * rows : 1.1 * real(ceil_div(part.m, 2)) + 0.4 * rows;
  const double prepare = rows * real(part.k) * (kRounded ? 1.2 : 0.3);
  const double fetch =
      distance(whole.b, whole.k, whole.n) * real(bytes_of(part.b.dtype, part.n * part.k));
  return overlapped(steps * multiply +
                        (kRounded && decodes_in_registers(part) ? 0.3 : 1) * decode_cost(part),
                    fetch) +
         prepare;
}

void prepare(const Product& chunk, std::byte* to, std::false_type /*rounded*/) {
  chunk.target->f32[chunk.a.dtype].widen(chunk.a.strided(), chunk.m, chunk.k,
                                         {reinterpret_cast<float*>(to), kChunkStride}, true);
}

void prepare(const Product& chunk, std::byte* to, std::true_type /*rounded*/) {
  constexpr Index kRows = 16;
  alignas(kCacheLine) float rows[kRows][kChunkStride];
  for (Index first = 0; first < chunk.m; first += kRows) {
    const Product band = chunk.tile(first, 0, kRows, chunk.n);
    prepare(band, reinterpret_cast<std::byte*>(rows), std::false_type{});
    for (Index i = 0; i < band.m; ++i)
      chunk.target->quant->round(rows[i], chunk.k, reinterpret_cast<RoundedChunk*>(to) + first + i);
  }
}

/// Adds one chunk of one group of panels to `partial`, or for floats replaces that.
template <bool kRounded>
void multiply_chunk(const Product& chunk, const std::byte* activations, std::byte* decoded,
                    float* partial) {
  const QuantRoutines::ForFormat& routines = (*chunk.target->quant)[chunk.b.dtype];
  const Index lanes = chunk.geometry().lanes;
  const auto* rounded = reinterpret_cast<const RoundedChunk*>(activations);
  if (kRounded && decodes_in_registers(chunk) && chunk.n == chunk.geometry().quant_width) {
    const Index stride = bytes_of(chunk.b.dtype, lanes * chunk.b.col_stride);
    return routines.multiply_packed(rounded, chunk.m, chunk.b.data, stride, chunk.k, partial);
  }
  for (Index j = 0; j < chunk.n; j += lanes) decode_panel(chunk, j, decoded + j * kDecodedRowBytes);
  if (kRounded) return routines.multiply_rounded(rounded, chunk.m, decoded, chunk.k, partial);
  routines.multiply_floats(reinterpret_cast<const float*>(activations), kChunkStride, chunk.m,
                           decoded, chunk.k, partial);
}

template <bool kRounded>
void compute(const Product& part, const Blocking& blocking, const Update<float>& sums,
             std::byte* scratch) {
  const Index width = part.geometry().quant_width;
  const Regions regions(part, blocking, kChunkBytes<kRounded>);
  auto* partial = reinterpret_cast<float*>(scratch + regions.decoded);
  const auto activations = [&](Index k) {
    return scratch + regions.decoded + regions.sums + k / kChunk * part.m * kChunkBytes<kRounded>;
  };

  for (Index first = 0; first < part.k; first += blocking.kc) {
    const Product block = part.slice(first, blocking.kc);
    for (Index k = 0; k < block.k; k += kChunk)
      prepare(block.slice(k, kChunk), activations(k), std::bool_constant<kRounded>{});
    for (Index j = 0; j < block.n; j += width) {
      const Product panels = block.tile(0, j, block.m, width);
      const Update<float> c{sums.data + j, sums.row_stride, sums.alpha, sums.beta};
      // Panels past the edge are multiplied too, and must not be slow to: no subnormals.
      if (panels.n < width) std::memset(scratch, 0, regions.decoded);
      if (kRounded) std::memset(partial, 0, regions.sums);
      for (Index k = 0; k < block.k; k += kChunk) {
        // A few rows of C with each chunk.
        for (Index i = k / kChunk * 16; i < lesser(block.m, k / kChunk * 16 + 16); ++i) {
          for (Index col = 0; col < width; col += 16)
            __builtin_prefetch(c.data + i * c.row_stride + col, 1, 2);
        }
        multiply_chunk<kRounded>(panels.slice(k, kChunk), activations(k), scratch, partial);
        if (kRounded && k + kChunk < block.k) continue;
        part.target->f32.add_chunks(partial, width, 0, 1, part.m, panels.n,
                                    continued(c, kRounded ? first : first + k));
      }
    }
  }
}

template <bool kRounded>
constexpr Family make_family(std::string_view name, std::string_view order) {
  return {name,
          order,
          kChunk,
          kSettings,
          &Geometry::column_rows,
          &Geometry::quant_width,
          variants<kRounded>,
          refusal,
          scratch<kRounded>,
          cost<kRounded>,
          compute<kRounded>,
          nullptr,
          kRounded ? Takes::relaxed_quantized : Takes::quantized};
}

}  // namespace

constinit const Family kQuantFloats = make_family<false>("qfloat", "lanes");
constinit const Family kQuantRounded = make_family<true>("qint", "rounded");

}  // namespace cliffless::cpu
