// Products that cuBLASLt takes only once their operands have been copied: `staged` decodes, widens
// or aligns them, and `scaled` makes f16 of bf16. They go a slab at a time through one workspace.
#include "gpu/cuda/families.hpp"
#include "gpu/cuda/gemm.hpp"
#include "gpu/cuda/passes.hpp"
#include "gpu/cuda/stream.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu::cuda {
namespace {

/// Slabs are multiples of this, which keeps their starts aligned and panels of weights whole.
constexpr Index kLeastSlab = 128;

struct Staged {
  Index megabytes, choice;
};
constexpr Parameter kStagedParameters[] = {{"megabytes", {1, 16, 64, 256, 1024}}, kChoiceParameter};

/// What cuBLASLt takes where it lies, at full speed.
struct InPlace {
  bool a = false;
  bool b = false;
  bool c = false;
};

/// How a job goes through the workspace, which holds a slab of A, one of B, their sums, and their
/// shifts. Copies are padded to multiples of 8, along K with zeros.
class Slabs {
 public:
  Slabs(const Job& job, bool scaled, Index megabytes, InPlace in_place)
      : medium(medium_of(job, scaled)),
        kept(in_place),
        rows(job.p.m),
        cols(job.p.n),
        depth(round_up(job.p.k, 8)),
        scaled_(scaled) {
    while (offset(kParts) > megabytes << 20 && fits) {
      const bool rows_help = rows > kLeastSlab && !(kept.a && kept.c);
      const bool cols_help = cols > kLeastSlab && !(kept.b && kept.c);
      fits = rows_help || cols_help;
      Index& side = rows_help && (rows >= cols || !cols_help) ? rows : cols;
      if (fits) side = round_up(ceil_div(side, 2), kLeastSlab);
    }
  }

  static DType medium_of(const Job& job, bool scaled) {
    if (scaled) return DType::f16;
    return job.device.cuda.tensor_lanes > 0 ? narrow_type(job).value_or(DType::f32) : DType::f32;
  }

  enum Part { kA, kB, kSums, kShifts, kParts };
  Index offset(Part part) const {
    const Index m = round_up(rows, 8);
    const Index n = round_up(cols, 8);
    const std::array<Index, kParts> sizes = {kept.a ? 0 : bytes_of(medium, m * depth),
                                             kept.b ? 0 : bytes_of(medium, n * depth),
                                             kept.c ? 0 : 4 * m * n, scaled_ ? 4 * (m + n) : 0};
    Index total = 0;
    for (int i = 0; i < part; ++i) total += round_up(sizes[i], 256);
    return total;
  }

  DType medium;
  InPlace kept;
  Index rows;
  Index cols;
  Index depth;
  bool fits = true;

 private:
  bool scaled_;
};

InPlace in_place(const Job& job, bool scaled, const ProductArguments& arguments) {
  if (scaled) return {};
  const ProductProblem& p = job.p;
  const DType medium = Slabs::medium_of(job, scaled);
  const auto by_rows = [](const Operand& x, Index rows, Index cols, Index address) {
    return address % 16 == 0 && cols % 8 == 0 && has_rows_in_runs(x, rows, 8) &&
           column_pitch(transposed(x), cols, rows);
  };
  const auto ready = [&](const Operand& x, Index rows, Index cols, Index address) {
    return x.dtype == medium && p.k % 8 == 0 &&
           (by_rows(x, rows, cols, address) || by_rows(transposed(x), cols, rows, address));
  };
  ProductProblem one = p;
  one.batch = {};
  return {ready(p.a, p.m, p.k, address_of(arguments.a, arguments.offsets.a)),
          p.n % 8 == 0 && ready(p.b, p.k, p.n, address_of(arguments.b, arguments.offsets.b)),
          (p.c.dtype == medium || p.c.dtype == DType::f32) && gemm_takes_bias(one, arguments) &&
              by_rows(p.c, p.m, p.n, address_of(arguments.c, arguments.offsets.c))};
}

/// From (i, j) on, up to `rows` by `cols`.
Block part_of(Block whole, Index i, Index j, Index rows, Index cols) {
  whole.address += bytes_of(whole.x.dtype, i * whole.x.row_stride + j * whole.x.col_stride);
  return {whole.address, whole.x, lesser(rows, whole.rows - i), lesser(cols, whole.cols - j)};
}

Job product_of(const DeviceInfo& device, const Block& a, const Block& b, const Block& c) {
  ProductProblem p;
  p.m = c.rows;
  p.n = c.cols;
  p.k = a.cols;
  p.a = a.x;
  p.b = b.x;
  p.c = c.x;
  return {device, p, false};
}

ProductArguments with_blocks(ProductArguments arguments, const Block& a, const Block& b,
                             const Block& c) {
  arguments.a = a.data();
  arguments.b = b.data();
  arguments.c = c.data();
  arguments.offsets = {.bias = arguments.offsets.bias};
  return arguments;
}

/// One call.
class Stager {
 public:
  Stager(Stream& stream, const Job& job, bool scaled, Staged plan,
         const ProductArguments& arguments)
      : stream_(stream),
        job_(job),
        scaled_(scaled),
        choice_(plan.choice),
        arguments_(arguments),
        slabs_(job, scaled, plan.megabytes, in_place(job, scaled, arguments)),
        workspace_(static_cast<CudaStream&>(stream), slabs_.offset(Slabs::kParts)) {
    if (slabs_.depth != job.p.k) workspace_.clear(0, slabs_.offset(Slabs::kSums));
  }

  void multiply(Index index) {
    const ProductProblem& p = job_.p;
    const auto block = [&](const void* memory, Index offset, Operand x, Index rows, Index cols) {
      const Index address = address_of(memory, offset) + batch_offset(p, x, index);
      x.batch_strides = {};
      return Block{address, x, rows, cols};
    };
    const Block a = block(arguments_.a, arguments_.offsets.a, p.a, p.m, p.k);
    const Block b = block(arguments_.b, arguments_.offsets.b, p.b, p.k, p.n);
    const Block c = block(arguments_.c, arguments_.offsets.c, p.c, p.m, p.n);
    Block ready_a{};
    for (Index j = 0; j < p.n; j += slabs_.cols) {
      const Block slab_b = part_of(b, 0, j, p.k, slabs_.cols);
      const Block ready_b = prepared(slab_b.turned(), Slabs::kB).turned();
      for (Index i = 0; i < p.m; i += slabs_.rows) {
        const Block slab_a = part_of(a, i, 0, slabs_.rows, p.k);
        if (j == 0 || slabs_.rows < p.m) ready_a = prepared(slab_a, Slabs::kA);
        const Block slab_c = part_of(c, i, j, slabs_.rows, slabs_.cols);
        ProductArguments arguments = with_blocks(arguments_, slab_a, slab_b, slab_c);
        arguments.offsets.bias += bytes_of(arguments.bias_type, j * arguments.bias_stride);
        multiply_slabs(ready_a, ready_b, slab_c, product_of(job_.device, slab_a, slab_b, slab_c),
                       arguments);
      }
    }
  }

 private:
  Index address(Slabs::Part part) const {
    return address_of(workspace_.data(), slabs_.offset(part));
  }
  Index shifts(Slabs::Part part) const {
    return address(Slabs::kShifts) + (part == Slabs::kA ? 0 : 4 * slabs_.rows);
  }

  /// Of lines that run along K. A copy lies as its operand does, so that nothing is transposed.
  Block prepared(const Block& lines, Slabs::Part part) {
    if (part == Slabs::kA ? slabs_.kept.a : slabs_.kept.b) return lines;
    const bool quantized = is_quantized(lines.x.dtype);
    const bool across = quantized || std::abs(lines.x.row_stride) < std::abs(lines.x.col_stride);
    const Index room = round_up(part == Slabs::kA ? slabs_.rows : slabs_.cols, 8);
    const Block copy{
        address(part),
        across ? Operand{slabs_.medium, 1, room} : Operand{slabs_.medium, slabs_.depth, 1},
        round_up(lines.rows, 8), slabs_.depth};
    quantized ? expand_block(stream_, lines.turned(), job_.p.packed, copy.turned())
    : scaled_ ? scale_rows(stream_, lines, copy, shifts(part))
              : convert_block(stream_, lines, copy);
    return copy;
  }

  /// `job` and `arguments` are those of the slabs as the caller has them.
  void multiply_slabs(const Block& a, const Block& b, const Block& c, const Job& job,
                      const ProductArguments& arguments) {
    if (slabs_.kept.c)
      return gemm(stream_, product_of(job.device, a, b, c), with_blocks(arguments, a, b, c),
                  choice_);
    const Block sums{address(Slabs::kSums), {DType::f32, b.cols, 1}, a.rows, b.cols};
    gemm(stream_, product_of(job.device, a, b, sums), with_blocks({}, a, b, sums), choice_);
    scaled_ ? rescale_sums(stream_, job, arguments, sums, shifts(Slabs::kA), shifts(Slabs::kB))
            : finish_sums(stream_, job, arguments, sums);
  }

  Stream& stream_;
  const Job& job_;
  bool scaled_;
  Index choice_;
  const ProductArguments& arguments_;
  Slabs slabs_;
  Scratch workspace_;
};

template <bool kScales>
void run(Stream& stream, const Job& job, const Values& values, const ProductArguments& arguments) {
  Stager stager(stream, job, kScales, fields_of<Staged>(values), arguments);
  for (Index index = 0; index < job.p.batch_count(); ++index) stager.multiply(index);
}

template <bool kScales>
Shape shape(const Job& job, const Values& values) {
  const ProductProblem& p = job.p;
  const Index megabytes = fields_of<Staged>(values).megabytes;
  // A call's pointers or bias may leave nothing in place.
  if (!Slabs(job, kScales, megabytes, {}).fits)
    return {.refusal = "K is too long for its workspace", .cycles = 1e30};
  const Slabs slabs(job, kScales, megabytes, in_place(job, kScales, {}));
  const Index m = round_up(p.m, 8);
  const Index n = round_up(p.n, 8);
  const Operand rows{slabs.medium, slabs.depth, 1};
  const Job inner =
      product_of(job.device, {0, rows, m, slabs.depth}, {0, transposed(rows), slabs.depth, n},
                 {0, {slabs.kept.c ? p.c.dtype : DType::f32, n, 1}, m, n});
  const auto copy = [&](bool kept, DType from, DType to, Index rows_moved, Index cols_moved) {
    ConvertProblem pass;
    pass.m = rows_moved;
    pass.n = cols_moved;
    pass.x.dtype = from;
    pass.y.dtype = to;
    return kept ? 0
                : kLaunchCycles +
                      1.2 * memory_cycles({job.device, pass}, steps_of(job.device.units));
  };
  const double again = slabs.rows < p.m ? steps_of(ceil_div(p.n, slabs.cols)) : 1;
  return {.cycles =
              steps_of(p.batch_count()) *
              (gemm_cycles(inner) + again * copy(slabs.kept.a, p.a.dtype, slabs.medium, p.m, p.k) +
               copy(slabs.kept.b, p.b.dtype, slabs.medium, p.n, p.k) +
               copy(slabs.kept.c, DType::f32, p.c.dtype, p.m, p.n) + kLaunchCycles)};
}

Values usual(const Job& /*job*/) { return values_of(Staged{256, 0}); }

const char* staged_unsupported(const Job& job) {
  if (job.p.accumulator_type() != DType::f32) return "it is for real sums in f32";
  if (greater(job.p.m, job.p.n) > INT32_MAX) return "it is too large for cuBLASLt";
  return job.device.cuda.library_absence();
}

const char* scaled_unsupported(const Job& job) {
  if (job.p.a.dtype != DType::bf16 || job.p.b.dtype != DType::bf16) return "it is for bf16";
  return staged_unsupported(job);
}

}  // namespace

const Family kStaged = {"staged", "",           kStagedParameters, is_product, staged_unsupported,
                        usual,    shape<false>, nullptr,           run<false>};
const Family kScaled = {"scaled", "",          kStagedParameters, is_product, scaled_unsupported,
                        usual,    shape<true>, nullptr,           run<true>};

}  // namespace cliffless::gpu::cuda
