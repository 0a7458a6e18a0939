#include "gpu/cuda/gemm.hpp"

#include <cmath>

#include "gpu/cuda/families.hpp"
#include "gpu/cuda/stream.hpp"
#include "gpu/families.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu::cuda {
namespace {

constexpr Index kMostSize = INT32_MAX;

/// An operand as BLAS sees it: by columns, and perhaps to be transposed.
struct Stored {
  int operation;
  Index rows;
  Index cols;
  Index pitch;
};

std::optional<Stored> stored(const Operand& x, Index rows, Index cols) {
  const std::optional<Index> plain = x.conjugate ? std::nullopt : column_pitch(x, rows, cols);
  const std::optional<Index> turned = column_pitch(transposed(x), cols, rows);
  if (plain && !(turned && rows == 1)) return Stored{OP_N, rows, cols, *plain};
  if (turned) return Stored{x.conjugate ? OP_C : OP_T, cols, rows, *turned};
  return std::nullopt;
}

/// Turned round if C lies by rows, since BLAS has it by columns.
Job by_columns(const Job& job) {
  const ProductProblem& p = job.p;
  return {job.device, p, column_pitch(transposed(p.c), p.n, p.m).has_value()};
}

int type_of(DType dtype) {
  return std::array{R_32F, R_64F, R_16F, R_16BF, C_32F, C_64F}.at(static_cast<std::size_t>(dtype));
}

/// The last batch axis is cuBLASLt's, and the others are a loop.
Index inner_batch(const ProductProblem& p) { return p.batch.empty() ? 1 : p.batch.back(); }
Index inner_stride(const ProductProblem& p, const Operand& x) {
  return p.batch.empty() ? 0 : x.batch_strides[p.batch.size() - 1];
}

/// That of every column of every matrix, up to 256.
std::uint32_t alignment_of(const Operand& x, Index address, Index pitch) {
  Index bits = 256 | address | bytes_of(x.dtype, pitch);
  for (const Index stride : x.batch_strides) bits |= bytes_of(x.dtype, stride);
  return bits & -bits;
}

/// cuBLASLt's description of a job whose C lies by columns.
class Description {
 public:
  Description(const Job& job, const std::array<Index, 3>& addresses, Index bias) : job_(job) {
    const ProductProblem& p = job.p;
    check(cublas().DescInit(&product_, sizeof product_,
                            job.real_bytes == 8 ? COMPUTE_64F : COMPUTE_32F,
                            type_of(p.accumulator_type())));
    check(cublas().PreferenceInit(&wishes_, sizeof wishes_));
    // What NVIDIA recommends.
    wish(PREF_MAX_WORKSPACE_BYTES,
         std::uint64_t{job.device.cuda.capability >= 90 ? 32U : 4U} << 20);
    wish(PREF_REDUCTION_SCHEME_MASK, std::uint32_t{REDUCTION_SCHEME_COMPUTE_TYPE});
    wish(PREF_IMPL_MASK, std::uint64_t{~(FLAGS_INPUT_TF32 | FLAGS_GAUSSIAN)});

    const Stored a = stored(p.a, p.m, p.k).value_or(Stored{});
    const Stored b = stored(p.b, p.k, p.n).value_or(Stored{});
    const Stored c{OP_N, p.m, p.n, column_pitch(p.c, p.m, p.n).value_or(0)};
    set(cublas().DescSet, product_, DESC_TRANSA, a.operation);
    set(cublas().DescSet, product_, DESC_TRANSB, b.operation);
    wish(PREF_MIN_ALIGNMENT_A_BYTES, describe(a_, p.a, a, addresses[0]));
    wish(PREF_MIN_ALIGNMENT_B_BYTES, describe(b_, p.b, b, addresses[1]));
    const std::uint32_t alignment = describe(c_, p.c, c, addresses[2] | bias);
    wish(PREF_MIN_ALIGNMENT_C_BYTES, alignment);
    wish(PREF_MIN_ALIGNMENT_D_BYTES, alignment);
    if (bias == 0) return;
    set(cublas().DescSet, product_, DESC_EPILOGUE, std::uint32_t{EPILOGUE_BIAS});
    set(cublas().DescSet, product_, DESC_BIAS_POINTER, bias);
  }

  /// Returns why there is none, or nothing.
  std::string choose(Object library, Index choice) {
    if (!aligned_) return "cuBLASLt needs complex numbers aligned as wholes";
    std::array<Algorithm, 4> offered{};
    int count = 0;
    const Status status =
        cublas().AlgoGetHeuristic(library, &product_, &a_, &b_, &c_, &c_, &wishes_,
                                  static_cast<int>(choice) + 1, offered.data(), &count);
    if (status != 0 || count == 0)
      return concat("cuBLASLt offers no algorithm (status ", status, ')');
    algorithm_ = offered.at(count - 1);
    return "";
  }

  Index workspace_bytes() const { return static_cast<Index>(algorithm_.workspace); }

  Status multiply(CudaStream& stream, const Scratch& workspace,
                  const std::array<Index, 3>& addresses, const ProductArguments& arguments) {
    const std::array wide = {arguments.alpha * arguments.complex_alpha.re,
                             arguments.complex_alpha.im, arguments.beta, arguments.beta_imag};
    std::array<float, 4> narrow{};
    std::ranges::copy(wide, narrow.begin());
    const auto factor = [&](int i) -> const void* {
      if (job_.real_bytes == 8) return &wide[i];
      return &narrow[i];
    };
    const auto [a, b, c] = std::bit_cast<std::array<void*, 3>>(addresses);
    return cublas().Matmul(stream.primary().library(), &product_, factor(0), a, &a_, b, &b_,
                           factor(2), c, &c_, c, &c_, algorithm_.words, workspace.data(),
                           algorithm_.workspace, stream.handle());
  }

  void check(Status status) const {
    if (status == STATUS_ALLOC_FAILED) cuda::check(ERROR_OUT_OF_MEMORY, job_.device, "multiply");
    if (status != 0)
      throw DeviceError(concat(job_.device.title(), " cannot multiply: cuBLASLt status ", status));
  }

 private:
  template <class Value>
  void set(Status (*setter)(Object, int, const void*, Size), Descriptor& on, int name,
           Value value) {
    check(setter(&on, name, &value, sizeof value));
  }
  template <class Value>
  void wish(int name, Value value) {
    set(cublas().PreferenceSet, wishes_, name, value);
  }

  /// Returns its alignment.
  std::uint32_t describe(Descriptor& layout, const Operand& x, const Stored& as, Index address) {
    check(
        cublas().LayoutInit(&layout, sizeof layout, type_of(x.dtype), as.rows, as.cols, as.pitch));
    set(cublas().LayoutSet, layout, LAYOUT_BATCH_COUNT,
        static_cast<std::int32_t>(inner_batch(job_.p)));
    set(cublas().LayoutSet, layout, LAYOUT_STRIDED_BATCH_OFFSET, inner_stride(job_.p, x));
    const std::uint32_t alignment = alignment_of(x, address, as.pitch);
    aligned_ = aligned_ && alignment >= size_of(x.dtype);
    return alignment;
  }

  const Job& job_;
  /// We ask of a complex number only the alignment of its parts.
  bool aligned_ = true;
  Algorithm algorithm_{};
  Descriptor product_{}, wishes_{}, a_{}, b_{}, c_{};
};

}  // namespace

std::optional<Index> column_pitch(const Operand& x, Index rows, Index cols) {
  // Any will do for one column, and a multiple of 8 lets it take its fastest kernels.
  const Index pitch = cols == 1 ? round_up(rows, 8) : x.col_stride;
  if ((rows > 1 && x.row_stride != 1) || pitch < rows || pitch > kMostSize) return std::nullopt;
  return pitch;
}

const char* gemm_unsupported(const Job& job) {
  const Job turned = by_columns(job);
  const ProductProblem& p = turned.p;
  const bool widens = is_16_bits(p.a.dtype) && p.c.dtype == DType::f32;
  if (p.a.dtype != p.b.dtype || (p.c.dtype != p.a.dtype && !widens))
    return "cuBLASLt does not take this mix of types";
  if (p.a.dtype == DType::bf16 && !multiplies(job.device, p.a.dtype))
    return "the device has no bf16 arithmetic";
  if (std::max({p.m, p.n, p.k, inner_batch(p)}) > kMostSize) return "it is too large for cuBLASLt";
  if (!stored(p.a, p.m, p.k) || !stored(p.b, p.k, p.n) || !column_pitch(p.c, p.m, p.n) ||
      std::min({inner_stride(p, p.a), inner_stride(p, p.b), inner_stride(p, p.c)}) < 0)
    return "cuBLASLt does not take these strides, or conjugates that lie so";
  return job.device.cuda.library_absence();
}

bool gemm_takes_bias(const ProductProblem& p, const ProductArguments& arguments) {
  return arguments.bias == nullptr ||
         // With less alignment it is reported to fault on sm_75.
         (address_of(arguments.bias, arguments.offsets.bias) % 16 == 0 &&
          arguments.bias_type == p.c.dtype && (arguments.bias_stride == 1 || p.n == 1) &&
          p.batch.empty() && column_pitch(transposed(p.c), p.n, p.m));
}

double gemm_cycles(const Job& job, bool starts_aligned) {
  const ProductProblem& p = job.p;
  const DeviceInfo& device = job.device;
  const bool narrow = is_16_bits(p.a.dtype) && device.cuda.tensor_lanes > 0;
  const auto aligned = [](const Operand& x, Index rows, Index cols) {
    return (has_rows_in_runs(x, rows, 8) && cols % 8 == 0) ||
           (has_rows_in_runs(transposed(x), cols, 8) && rows % 8 == 0);
  };
  double lanes = steps_of(narrow                ? device.cuda.tensor_lanes
                          : job.real_bytes == 8 ? device.f64_lanes
                                                : device.f32_lanes);
  // Its fast kernels for tensor cores move 16 bytes at a time.
  if (narrow && !(starts_aligned && aligned(p.a, p.m, p.k) && aligned(p.b, p.k, p.n) &&
                  aligned(p.c, p.m, p.n)))
    lanes /= 4;
  const double products = steps_of(p.batch_count() * job.parts * job.parts) *
                          steps_of(round_up(p.m, 32)) * steps_of(round_up(p.n, 32)) *
                          steps_of(round_up(p.k, 16));
  const double units = steps_of(device.units);
  return std::hypot(products / (0.9 * lanes * units), 1.2 * memory_cycles(job, units)) +
         3 * kLaunchCycles * steps_of(p.batch_count() / inner_batch(p));
}

std::string gemm_failure(const Job& job, Index choice) {
  const std::unique_ptr<Stream> stream = open_stream(job.device.id);
  Context& context = static_cast<CudaStream&>(*stream).primary();
  const Context::Current current(context);
  const Job turned = by_columns(job);
  return Description(turned, {}, 0).choose(context.library(), choice);
}

std::string gemm(Stream& any, const Job& job, const ProductArguments& arguments, Index choice) {
  auto& stream = static_cast<CudaStream&>(any);
  const Context::Current current(stream.primary());
  const Job turned = by_columns(job);
  const ProductProblem& p = turned.p;
  std::array addresses = {address_of(arguments.a, arguments.offsets.a),
                          address_of(arguments.b, arguments.offsets.b),
                          address_of(arguments.c, arguments.offsets.c)};
  if (turned.swapped) std::swap(addresses[0], addresses[1]);
  Description description(turned, addresses, address_of(arguments.bias, arguments.offsets.bias));
  if (std::string failure = description.choose(stream.primary().library(), choice);
      !failure.empty())
    return failure;

  const Scratch workspace(stream, description.workspace_bytes());
  for (Index first = 0; first < p.batch_count(); first += inner_batch(p)) {
    const Status status = description.multiply(
        stream, workspace,
        {addresses[0] + batch_offset(p, p.a, first), addresses[1] + batch_offset(p, p.b, first),
         addresses[2] + batch_offset(p, p.c, first)},
        arguments);
    if (first == 0 && (status == STATUS_NOT_SUPPORTED || status == STATUS_INVALID_VALUE ||
                       status == STATUS_ARCH_MISMATCH))
      return concat("cuBLASLt refuses the product (status ", status, ')');
    description.check(status);
  }
  return "";
}

namespace {

/// For a product that cuBLASLt does not take as it lies.
const Family& stand_in_for(const Job& job) {
  const bool stages = kStaged.unsupported(job) == nullptr &&
                      kStaged.shape(job, kStaged.usual(job)).refusal == nullptr;
  return stages ? kStaged : kTiles;
}

/// A plan knows the strides but not the addresses. Where those alone would keep cuBLASLt from its
/// fast kernels, aligned copies may be cheaper.
bool is_better_staged(const Job& job, const ProductArguments& arguments) {
  const Index bits = address_of(arguments.a, arguments.offsets.a) |
                     address_of(arguments.b, arguments.offsets.b) |
                     address_of(arguments.c, arguments.offsets.c);
  if (bits % 16 == 0 || !is_16_bits(job.p.a.dtype) || &stand_in_for(job) != &kStaged) return false;
  return staged_cycles(job, arguments) < gemm_cycles(job, false);
}

void run_library(Stream& stream, const Job& job, const Values& values,
                 const ProductArguments& arguments) {
  const std::string failure =
      !gemm_takes_bias(job.p, arguments) ? "cuBLASLt does not take this bias"
      : is_better_staged(job, arguments) ? "an operand is not aligned to 16 bytes"
                                         : gemm(stream, job, arguments, values[0]);
  if (failure.empty()) return;
  const Family& other = stand_in_for(job);
  stream.fallback = concat(other.name, " ran: ", failure);
  launch_usual(stream, other, job, arguments);
}

std::string library_caveat(const Job& job, const Values& values) {
  const std::string failure = gemm_failure(job, values[0]);
  return failure.empty() ? "" : concat(stand_in_for(job).name, " would run: ", failure);
}

}  // namespace

const Family kLibrary = {
    "cublaslt",
    "",
    {&kChoiceParameter, 1},
    is_product,
    gemm_unsupported,
    [](const Job& /*job*/) { return Values{}; },
    [](const Job& job, const Values& /*values*/) { return Shape{.cycles = gemm_cycles(job)}; },
    nullptr,
    run_library,
    library_caveat};

}  // namespace cliffless::gpu::cuda
