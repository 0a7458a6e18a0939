// Complex products with one thin side. Only that side is copied, and the real gemv and dot kernels
// read the large operand where it lies.
#include "cpu/complex/packing.hpp"
#include "cpu/dense/costs.hpp"

namespace cliffless::cpu {
namespace {

Index line_bytes(const Product& part, Index elements) {
  return round_up(elements * part.accumulator_size(), kCacheLine);
}

/// The real and imaginary parts of A are rows of their own, and C = (Re A)·B + i·(Im A)·B.
namespace planes {

/// One chunk as a real product, from a copy of A by columns.
Product real_chunk(const Product& chunk, const std::byte* a) {
  Product real = chunk.as_real();
  real.a = {a, real.accumulator, 1, real.m};
  real.b = as_real(chunk.b);
  real.c = {nullptr, real.accumulator, real.n, 1};
  return real;
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index rows = lesser(whole.m, 24);
  offer({.tm = rows, .tn = lesser(whole.resident_elements() / 2 / rows, 4096)});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  return whole.b.is_plain(whole.accumulator)
             ? nullptr
             : "B's rows are not contiguous in the type of the sums";
}

Index a_bytes(const Product& part) { return line_bytes(part, part.m * kChunk); }
Index accumulator_bytes(const Product& part) { return 2 * part.m * line_bytes(part, part.n); }

Index scratch(const Product& part, const Blocking& blocking) {
  return a_bytes(part) + accumulator_bytes(part) +
         kGemv.scratch(real_chunk(part, nullptr), blocking);
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Coefficients& cost = part.model->cost;
  const double vectors = to_double(part.m * ceil_div(2 * part.n, part.lanes()));
  return kGemv.cost(real_chunk(whole, nullptr), real_chunk(part, nullptr), blocking) +
         2 * cost.gathered_element * to_double(part.m * part.k) +
         (cost.gemv_sums_vector / 2 * vectors + cost.kernel_call) *
             to_double(ceil_div(part.k, kChunk));
}

template <class T>
void compute(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
             const TaskState& task) {
  std::byte* scratch = task.scratch;
  const DenseRoutines<T>& routines = part.target->routines<T>();
  T* a = reinterpret_cast<T*>(scratch);
  T* planes = reinterpret_cast<T*>(scratch + a_bytes(part));
  const Index stride = line_bytes(part, part.n) / Index{sizeof(T)};
  for (Index k = 0; k < part.k; k += kChunk) {
    const Product chunk = part.slice(k, kChunk);
    copy_complex(*part.target, chunk.a.transposed(), chunk.k, chunk.m, pairs_at(a, 2 * chunk.m));
    kGemv.compute<T>()(real_chunk(chunk, scratch), blocking, {planes, stride, 1, 0},
                       {scratch + a_bytes(part) + accumulator_bytes(part)});
    routines.merge(planes, stride, chunk.m, 2 * chunk.n, part.merge<T>(), continued(sums, k));
  }
}

}  // namespace planes

/// Each part of an element of C is the dot product of a row of A with a form of a column of B.
namespace dots {

constexpr std::array kParameters = {kDepthParameter};

Index forms_stride(const Product& part, const Blocking& blocking) {
  return round_up(2 * lesser(part.k, blocking.kc), 32) + 16;
}

/// The real product that gives Cᵀ.
Product real_product(const Product& part, const std::byte* forms, Index stride) {
  Product real = part.as_real();
  real.m = 2 * part.n;
  real.n = part.m;
  real.k = 2 * part.k;
  real.a = {forms, real.accumulator, stride, 1};
  real.b = as_real(part.a).transposed();
  real.c = {nullptr, real.accumulator, real.n, 1};
  return real;
}

void variants(const Product& whole, FunctionRef<void(const Blocking&)> offer) {
  const Index cols = lesser(whole.n, 24);
  offer({.tm = lesser(4096, whole.resident_elements() / cols),
         .tn = cols,
         .kc = greater(whole.resident_elements() / cols / kDotChunk, 1) * kDotChunk / 2});
}

const char* refusal(const Product& whole, const Blocking& /*blocking*/) {
  return whole.a.is_plain(whole.accumulator)
             ? nullptr
             : "A's rows are not contiguous in the type of the sums";
}

Index scratch(const Product& part, const Blocking& blocking) {
  return part.n * (forms_stride(part, blocking) + round_up(part.m, 16)) * part.accumulator_size();
}

/// A lone dot product uses each form once, so it makes them in registers.
bool is_lone(const Product& part) {
  return part.m * part.n == 1 && part.thin && part.lanes() > 1 &&
         part.b.dtype == part.accumulator && part.b.row_stride == 1;
}

Index chunks_a_call(const Product& part, const Blocking& /*blocking*/) {
  return is_lone(part) ? kLargestValue : 1;
}

double cost(const Product& whole, const Product& part, const Blocking& blocking) {
  const Index stride = forms_stride(part, blocking);
  return kDot.cost(real_product(whole, nullptr, stride), real_product(part, nullptr, stride),
                   {.kc = 2 * blocking.kc}) +
         2 * copy_cost(part, part.b.transposed(), part.n, part.k) +
         part.model->cost.gathered_element * to_double(part.m * part.n);
}

template <class T>
void compute(const Product& part, const Blocking& blocking, const Epilogue<T>& sums,
             const TaskState& task) {
  // Re(a·b) = a·conj(b) and Im(a·b) = a·(i·conj(b)) as real dot products. For the conjugate of a
  // they are a·b and a·(-i·b).
  const T flip = part.conjugate_a ? 1 : -1;
  const Expansion<T> how{
      {static_cast<T>(part.complex_alpha->re), flip * static_cast<T>(part.complex_alpha->im)},
      part.conjugate_a == part.conjugate_b,
      part.conjugate_a};
  const auto& kernel = part.kernel_as<DotKernel<T>>();
  if (is_lone(part)) {
    return kernel.multiply_complex_vectors(
        reinterpret_cast<const T*>(part.a.data), reinterpret_cast<const T*>(part.b.data),
        2 * part.k, how, {sums.data, 1, sums.alpha, sums.beta, sums.chunk_stride});
  }
  const auto& routines = part.target->routines<T>()[part_of(part.accumulator)];
  const Index stride = forms_stride(part, blocking);
  T* forms = reinterpret_cast<T*>(task.scratch);
  const Epilogue<T> flipped{forms + 2 * part.n * stride, round_up(part.m, 16), sums.alpha,
                            sums.beta};
  if (sums.beta != 0)
    routines.widen({sums.data, 1, sums.row_stride}, 2 * part.n, part.m,
                   {flipped.data, flipped.row_stride}, false);
  for (Index k = 0; k < part.k; k += blocking.kc) {
    const Product slice = part.slice(k, blocking.kc);
    copy_complex(*part.target, slice.b.transposed(), slice.n, slice.k, pairs_at(forms, 2 * stride));
    part.target->routines<T>().expand(forms, stride, slice.n, 2 * slice.k, how);
    Block<T> block{2 * slice.n,
                   slice.m,
                   2 * slice.k,
                   forms,
                   stride,
                   {slice.a.data, 2 * slice.a.row_stride, 0},
                   continued(flipped, k)};
    block.prefetch = {part.model->prefetch.dot, part.model->prefetch.into_l1};
    (part.thin ? kernel.multiply_thin : kernel.multiply)[part.accumulator](block);
  }
  routines.narrow(flipped.data, flipped.row_stride, 2 * part.n, part.m,
                  {sums.data, 1, sums.row_stride});
}

}  // namespace dots
}  // namespace

constinit const Family kComplexGemv{.name = "cstream",
                                    .role = MicroKernel::Role::gemv,
                                    .takes = kComplex,
                                    .variants = planes::variants,
                                    .refusal = planes::refusal,
                                    .scratch = planes::scratch,
                                    .cost = planes::cost,
                                    .compute_f32 = planes::compute<float>,
                                    .compute_f64 = planes::compute<double>};

// Swapped, it has the two products of each Im(a·b) the other way round, and a complex alpha on the
// other operand.
constinit const Family kComplexDot{.name = "cdot",
                                   .role = MicroKernel::Role::dot,
                                   .takes = kComplex,
                                   .chunk = kDotChunk / 2,
                                   .parameters = dots::kParameters,
                                   .row_unit = columns_of_gemm,
                                   .col_unit = columns_of_gemm,
                                   .swap_mirrors = true,
                                   .variants = dots::variants,
                                   .refusal = dots::refusal,
                                   .scratch = dots::scratch,
                                   .cost = dots::cost,
                                   .chunks_a_call = dots::chunks_a_call,
                                   .compute_f32 = dots::compute<float>,
                                   .compute_f64 = dots::compute<double>};

}  // namespace cliffless::cpu
