// Products that cuBLASLt takes only once their operands have been copied: `staged` decodes, widens
// or aligns them, `scaled` makes f16 of bf16, and `split` makes sums of bf16 of wider types. They
// go a slab at a time through one workspace.
#include "gpu/cuda/families.hpp"
#include "gpu/cuda/gemm.hpp"
#include "gpu/cuda/passes.hpp"
#include "gpu/cuda/stream.hpp"
#include "gpu/families.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu::cuda {
namespace {

/// Slabs are multiples of this, which keeps their starts aligned and panels of weights whole.
constexpr Index kLeastSlab = 128;

enum class Mode { copies, scales, splits };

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
  Slabs(const Job& job, Mode mode, Index megabytes, InPlace in_place)
      : medium(medium_of(job, mode)),
        kept(in_place),
        rows(job.p.m),
        cols(job.p.n),
        depth(round_up(job.p.k, 8)),
        a_planes(mode == Mode::splits ? planes_of(job.p.a.dtype) : 1),
        b_planes(mode == Mode::splits ? planes_of(job.p.b.dtype) : 1),
        mode_(mode) {
    while (offset(kParts) > megabytes << 20 && fits) {
      const bool rows_help = rows > kLeastSlab && !(kept.a && kept.c);
      const bool cols_help = cols > kLeastSlab && !(kept.b && kept.c);
      fits = rows_help || cols_help;
      Index& side = rows_help && (rows >= cols || !cols_help) ? rows : cols;
      if (fits) side = round_up(ceil_div(side, 2), kLeastSlab);
    }
  }

  static DType medium_of(const Job& job, Mode mode) {
    if (mode != Mode::copies) return mode == Mode::scales ? DType::f16 : DType::bf16;
    return job.device.cuda.tensor_lanes > 0 ? narrow_type(job).value_or(DType::f32) : DType::f32;
  }

  enum Part { kA, kB, kSums, kShifts, kParts };
  Index offset(Part part) const {
    const Index m = a_planes * round_up(rows, 8);
    const Index n = b_planes * round_up(cols, 8);
    const std::array<Index, kParts> sizes = {
        kept.a ? 0 : bytes_of(medium, m * depth), kept.b ? 0 : bytes_of(medium, n * depth),
        kept.c ? 0 : 4 * m * n, mode_ == Mode::scales ? 4 * (m + n) : 0};
    Index total = 0;
    for (int i = 0; i < part; ++i) total += round_up(sizes[i], 256);
    return total;
  }

  DType medium;
  InPlace kept;
  Index rows;
  Index cols;
  Index depth;
  Index a_planes;
  Index b_planes;
  bool fits = true;

 private:
  Mode mode_;
};

InPlace in_place(const Job& job, Mode mode, const ProductArguments& arguments) {
  if (mode == Mode::scales) return {};
  const ProductProblem& p = job.p;
  const DType medium = Slabs::medium_of(job, mode);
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
  return {(mode == Mode::copies || p.m % 8 == 0) &&
              ready(p.a, p.m, p.k, address_of(arguments.a, arguments.offsets.a)),
          p.n % 8 == 0 && ready(p.b, p.k, p.n, address_of(arguments.b, arguments.offsets.b)),
          mode == Mode::copies && (p.c.dtype == medium || p.c.dtype == DType::f32) &&
              gemm_takes_bias(one, arguments) &&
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
  Stager(Stream& stream, const Job& job, Mode mode, Staged plan, const ProductArguments& arguments)
      : stream_(stream),
        job_(job),
        mode_(mode),
        choice_(plan.choice),
        arguments_(arguments),
        slabs_(job, mode, plan.megabytes, in_place(job, mode, arguments)),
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
    const Index planes = part == Slabs::kA ? slabs_.a_planes : slabs_.b_planes;
    const Index room = planes * round_up(part == Slabs::kA ? slabs_.rows : slabs_.cols, 8);
    const Index count = round_up(lines.rows, 8);
    const Block copy{
        address(part),
        across ? Operand{slabs_.medium, 1, room} : Operand{slabs_.medium, slabs_.depth, 1},
        planes * count, slabs_.depth};
    if (quantized) {
      expand_block(stream_, lines.turned(), job_.p.packed, copy.turned());
    } else if (mode_ == Mode::scales) {
      scale_rows(stream_, lines, copy, shifts(part));
    } else if (mode_ == Mode::splits) {
      split_block(stream_, lines, copy, bytes_of(slabs_.medium, count * copy.x.row_stride));
    } else {
      convert_block(stream_, lines, copy);
    }
    return copy;
  }

  void multiply_ready(const Block& a, const Block& b, const Block& c,
                      const ProductArguments& others) {
    const Job job = product_of(job_.device, a, b, c);
    const ProductArguments arguments = with_blocks(others, a, b, c);
    if (const std::string failure = gemm(stream_, job, arguments, choice_); !failure.empty()) {
      stream_.fallback = "tiles ran: " + failure;
      launch_usual(stream_, kTiles, job, arguments);
    }
  }

  /// `job` and `arguments` are those of the slabs as the caller has them.
  void multiply_slabs(const Block& a, const Block& b, const Block& c, const Job& job,
                      const ProductArguments& arguments) {
    if (slabs_.kept.c) return multiply_ready(a, b, c, arguments);
    const Block sums{address(Slabs::kSums), {DType::f32, b.cols, 1}, a.rows, b.cols};
    multiply_ready(a, b, sums, {});
    if (mode_ == Mode::scales) {
      rescale_sums(stream_, job, arguments, sums, shifts(Slabs::kA), shifts(Slabs::kB));
    } else if (mode_ == Mode::splits) {
      join_sums(stream_, job, arguments, sums, slabs_.a_planes, slabs_.b_planes);
    } else {
      finish_sums(stream_, job, arguments, sums);
    }
  }

  Stream& stream_;
  const Job& job_;
  Mode mode_;
  Index choice_;
  const ProductArguments& arguments_;
  Slabs slabs_;
  Scratch workspace_;
};

template <Mode kMode>
void run(Stream& stream, const Job& job, const Values& values, const ProductArguments& arguments) {
  Stager stager(stream, job, kMode, fields_of<Staged>(values), arguments);
  for (Index index = 0; index < job.p.batch_count(); ++index) stager.multiply(index);
}

/// What cuBLASLt is given for `m` rows and `n` columns of C.
Job inner_of(const Job& job, const Slabs& slabs, Index m, Index n) {
  m = slabs.a_planes * round_up(m, 8);
  n = slabs.b_planes * round_up(n, 8);
  const Operand rows{slabs.medium, slabs.depth, 1};
  return product_of(job.device, {0, rows, m, slabs.depth}, {0, transposed(rows), slabs.depth, n},
                    {0, {slabs.kept.c ? job.p.c.dtype : DType::f32, n, 1}, m, n});
}

double cycles_of(const Job& job, const Slabs& slabs) {
  const ProductProblem& p = job.p;
  const Job inner = inner_of(job, slabs, p.m, p.n);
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
  return steps_of(p.batch_count()) *
         (gemm_cycles(inner) + again * copy(slabs.kept.a, p.a.dtype, slabs.medium, inner.p.m, p.k) +
          copy(slabs.kept.b, p.b.dtype, slabs.medium, inner.p.n, p.k) +
          copy(slabs.kept.c, DType::f32, p.c.dtype, inner.p.m, inner.p.n) + kLaunchCycles);
}

template <Mode kMode>
Shape shape(const Job& job, const Values& values) {
  const Index megabytes = fields_of<Staged>(values).megabytes;
  // A call's pointers or bias may leave nothing in place.
  if (!Slabs(job, kMode, megabytes, {}).fits)
    return {.refusal = "K is too long for its workspace", .cycles = 1e30};
  return {.cycles = cycles_of(job, {job, kMode, megabytes, in_place(job, kMode, {})})};
}

template <Mode kMode>
std::string caveat(const Job& job, const Values& values) {
  const auto [megabytes, choice] = fields_of<Staged>(values);
  const Slabs slabs(job, kMode, megabytes, in_place(job, kMode, {}));
  const std::string failure = gemm_failure(inner_of(job, slabs, slabs.rows, slabs.cols), choice);
  return failure.empty() ? "" : "tiles would run: " + failure;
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

const char* split_unsupported(const Job& job) {
  if (job.quantized() || job.p.a.dtype == job.p.b.dtype)
    return "it is for real operands of two types";
  if (!multiplies(job.device, DType::bf16)) return "the device has no bf16 arithmetic";
  return staged_unsupported(job);
}

template <Mode kMode>
constexpr Family family(std::string_view name, const char* (*unsupported)(const Job&)) {
  return {name,  "",           kStagedParameters, is_product, unsupported,
          usual, shape<kMode>, nullptr,           run<kMode>, caveat<kMode>};
}

}  // namespace

double staged_cycles(const Job& job, const ProductArguments& arguments) {
  return cycles_of(job, {job, Mode::copies, fields_of<Staged>(usual(job)).megabytes,
                         in_place(job, Mode::copies, arguments)});
}

const Family kStaged = family<Mode::copies>("staged", staged_unsupported);
const Family kScaled = family<Mode::scales>("scaled", scaled_unsupported);
const Family kSplit = family<Mode::splits>("split", split_unsupported);

}  // namespace cliffless::gpu::cuda
