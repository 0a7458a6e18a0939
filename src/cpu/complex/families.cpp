// Complex products with one thin side. Only that side is copied, and the real `stream` and `dot`
// read the large operand where it lies.
#include "cpu/complex/packing.hpp"
#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {
namespace {

Index line_bytes(const Product& part, Index elements) {
  return round_up(elements * part.sum_size(), kCacheLine);
}

/// The real and imaginary parts of A are rows of their own, and C = (Re A)·B + i·(Im A)·B.
namespace planes {

/// One chunk as a real product, from a copy of A by columns.
Product real_chunk(const Product& chunk, const std::byte* a) {
  const DType type = part_of(chunk.compute);
  return {chunk.target,
          type,
          false,
          2 * chunk.m,
          2 * chunk.n,
          chunk.k,
          {a, type, 1, 2 * chunk.m},
          as_real(chunk.b),
          {nullptr, type, 2 * chunk.n, 1}};
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, 24);
  offer({.tm = rows, .tn = lesser(kBlockBytes / 2 / whole.sum_size() / rows, 4096)});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  return whole.b.is_plain(whole.compute) ? nullptr
                                         : "B's rows are not contiguous in the type of the sums";
}

Index a_bytes(const Product& part) { return line_bytes(part, part.m * kChunk); }
Index sums_bytes(const Product& part) { return 2 * part.m * line_bytes(part, part.n); }

Index scratch(const Product& part, const Blocking& blocking) {
  return a_bytes(part) + sums_bytes(part) + kStream.scratch(real_chunk(part, nullptr), blocking);
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const double vectors = real(part.m * ceil_div(2 * part.n, part.geometry().lanes));
  return kStream.cost(real_chunk(whole, nullptr), real_chunk(part, nullptr), blocking) +
         3.0 * real(part.m * part.k) + (8 * vectors + 150) * real(ceil_div(part.k, kChunk));
}

template <class T>
void compute(const Product& part, const Blocking& blocking, const Update<T>& sums,
             std::byte* scratch) {
  const DenseRoutines<T>& routines = part.target->routines<T>();
  T* a = reinterpret_cast<T*>(scratch);
  T* planes = reinterpret_cast<T*>(scratch + a_bytes(part));
  const Index stride = line_bytes(part, part.n) / Index{sizeof(T)};
  for (Index k = 0; k < part.k; k += kChunk) {
    const Product chunk = part.slice(k, kChunk);
    copy_complex(*part.target, chunk.a.transposed(), chunk.k, chunk.m, pairs_at(a, 2 * chunk.m));
    kStream.compute<T>()(real_chunk(chunk, scratch), blocking, {planes, stride, 1, 0},
                         scratch + a_bytes(part) + sums_bytes(part));
    routines.merge(planes, stride, chunk.m, 2 * chunk.n, part.merge<T>(), continued(sums, k));
  }
}

}  // namespace planes

/// Each part of an element of C is the dot product of a row of A with a form of a column of B.
namespace dots {

constexpr std::array kSettings = {kDepthSetting};

Index forms_stride(const Product& part, const Blocking& blocking) {
  return round_up(2 * lesser(part.k, blocking.kc), 32) + 16;
}

/// The real product that gives Cᵀ.
Product real_product(const Product& part, const std::byte* forms, Index stride) {
  const DType type = part_of(part.compute);
  return {part.target,
          type,
          false,
          2 * part.n,
          part.m,
          2 * part.k,
          {forms, type, stride, 1},
          as_real(part.a).transposed(),
          {nullptr, type, part.m, 1}};
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index cols = lesser(whole.n, 24);
  offer({.tm = lesser(4096, kBlockBytes / whole.sum_size() / cols),
         .tn = cols,
         .kc = greater(kBlockBytes / whole.sum_size() / cols / kDotChunk, 1) * kDotChunk / 2});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  return whole.a.is_plain(whole.compute) ? nullptr
                                         : "A's rows are not contiguous in the type of the sums";
}

Index scratch(const Product& part, const Blocking& blocking) {
  return part.n * (forms_stride(part, blocking) + round_up(part.m, 16)) * part.sum_size();
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Index stride = forms_stride(part, blocking);
  return kDot.cost(real_product(whole, nullptr, stride), real_product(part, nullptr, stride),
                   {.kc = 2 * blocking.kc}) +
         2 * copy_cost(part, part.b.transposed(), part.n, part.k) + 1.5 * real(part.m * part.n) +
         100;
}

template <class T>
void compute(const Product& part, const Blocking& blocking, const Update<T>& sums,
             std::byte* scratch) {
  const auto& routines = part.target->routines<T>()[part_of(part.compute)];
  const Index stride = forms_stride(part, blocking);
  T* forms = reinterpret_cast<T*>(scratch);
  const Update<T> flipped{forms + 2 * part.n * stride, round_up(part.m, 16), sums.alpha, sums.beta};
  if (sums.beta != 0)
    routines.widen({sums.data, 1, sums.row_stride}, 2 * part.n, part.m,
                   {flipped.data, flipped.row_stride}, false);
  // Re(a·b) = a·conj(b) and Im(a·b) = a·(i·conj(b)) as real dot products. For the conjugate of a
  // they are a·b and a·(-i·b).
  const T flip = part.conjugate_a ? 1 : -1;
  const Expansion<T> how{{static_cast<T>(part.turn->re), flip * static_cast<T>(part.turn->im)},
                         part.conjugate_a == part.conjugate_b,
                         part.conjugate_a};
  for (Index k = 0; k < part.k; k += blocking.kc) {
    const Product slice = part.slice(k, blocking.kc);
    copy_complex(*part.target, slice.b.transposed(), slice.n, slice.k, pairs_at(forms, 2 * stride));
    part.target->routines<T>().expand(forms, stride, slice.n, 2 * slice.k, how);
    routines.dot({2 * slice.n,
                  slice.m,
                  2 * slice.k,
                  forms,
                  stride,
                  {slice.a.data, 2 * slice.a.row_stride, 0},
                  continued(flipped, k)});
  }
  routines.narrow(flipped.data, flipped.row_stride, 2 * part.n, part.m,
                  {sums.data, 1, sums.row_stride});
}

}  // namespace dots
}  // namespace

constinit const Family kComplexStream{"cstream",
                                      "strands",
                                      kChunk,
                                      {},
                                      &Geometry::stream_rows,
                                      &Geometry::stream_width,
                                      planes::variants,
                                      planes::refusal,
                                      planes::scratch,
                                      planes::cost,
                                      planes::compute<float>,
                                      planes::compute<double>,
                                      kComplex};

constinit const Family kComplexDot{"cdot",
                                   "dots",
                                   kDotChunk / 2,
                                   dots::kSettings,
                                   &Geometry::panel_width,
                                   &Geometry::panel_width,
                                   dots::variants,
                                   dots::refusal,
                                   dots::scratch,
                                   dots::cost,
                                   dots::compute<float>,
                                   dots::compute<double>,
                                   kComplex};

}  // namespace cliffless::cpu
