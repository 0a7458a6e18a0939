// `qmma`: tensor cores on the codes of quantized weights. kernels/qmma.cu has its parameters.
#include <cmath>

#include "formats/blocks.hpp"
#include "gpu/cuda/families.hpp"
#include "gpu/cuda/passes.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu::cuda {
namespace {

/// The most that the activations' planes take at once, unless one tile's rows need more.
constexpr Index kPlanesBytes = Index{256} << 20;
/// Each split starts at a block, and at a stretch of `tk`.
constexpr Index kLeastSplit = 256;

/// Of a row, whose bytes the kernel counts in 32 bits.
constexpr Index kLongest = Index{1} << 28;

struct Codes {
  Index w, rm, nv, gx, gy, tk, split;
};
constexpr Parameter kParameters[] = {{"w", {4}},
                                     {"rm", {1, 2, 4, 8}},
                                     {"nv", {1, 2}},
                                     {"gx", {1, 2, 4}},
                                     {"gy", {1, 2}},
                                     {"tk", {32, 64, 128}},
                                     {"split", {1, 2, 4, 8, 16}, "-"}};

struct Scales {
  Index span = 32;
  bool has_min = false;
};

Scales scales_of(DType format) {
  Scales scales;
  formats::for_each_format([&]<class F>(F) {
    if (F::kType == format) scales = {F::kGroup, F::kHasMin};
  });
  return scales;
}

DType narrow_of(const Job& job) { return job.p.a.dtype == DType::f16 ? DType::f16 : DType::bf16; }

Index planes_for(const Job& job) {
  return job.p.a.dtype == DType::f32 && job.p.accuracy == Accuracy::strict ? planes_of(DType::f32)
                                                                           : 1;
}

bool reads_in_place(const Job& job, Index address) {
  return is_16_bits(job.p.a.dtype) && address % 16 == 0 &&
         (job.p.m == 1 || (job.p.a.row_stride > 0 && job.p.a.row_stride <= kLongest)) &&
         has_rows_in_runs(job.p.a, job.p.m, 8);
}

/// Of K, for each of the groups that share a tile.
Index span_of(const Job& job, const Codes& c) {
  return round_up(ceil_div(job.p.k, c.split), kLeastSplit);
}

Shape kernel_shape(const Job& job, const Values& values) {
  const auto c = fields_of<Codes>(values);
  const DType format = job.p.b.dtype;
  const Scales scales = scales_of(format);
  Shape shape{.threads = 32 * c.gx * c.gy,
              .tile_m = 8 * c.rm * c.gy,
              .tile_n = 32 * c.nv * c.gx,
              .splits = ceil_div(job.p.k, span_of(job, c))};
  // The size of the source's Tile.
  shape.local_bytes =
      c.tk * (shape.tile_n + 8) + c.tk / scales.span * shape.tile_n * (scales.has_min ? 8 : 4) +
      4 * planes_for(job) * shape.tile_m * c.tk +
      (job.p.packed ? bytes_of(format, shape.tile_n * greater(c.tk, block_size(format))) : 0) + 32;
  return shape;
}

void add_settings(const Job& job, Program& program) {
  program.set("NARROW", static_cast<Index>(narrow_of(job)));
  program.set("CAPABILITY", job.device.cuda.capability);
  program.set("PLANES", planes_for(job));
  program.set("COPIES", job.p.packed && job.b_aligned);
}

constexpr Family kKernel =
    helper("qmma", R"(#include "qmma.cu")", kParameters, kernel_shape, add_settings);

Shape shape_of(const Job& job, const Values& values) {
  const auto c = fields_of<Codes>(values);
  const ProductProblem& p = job.p;
  Shape shape = kernel_shape(job, values);
  const Scales scales = scales_of(p.b.dtype);
  // A warp's work for 32 of K. Each of a multiprocessor's four schedulers issues an instruction a
  // cycle, and has a quarter of the tensor lanes, of which this form gets about two thirds.
  const double products = steps_of(c.rm * planes_for(job) * (4 * c.nv + (scales.has_min ? 2 : 0)));
  const double instructions =
      products + steps_of(c.rm * c.nv * 8 * (32 / scales.span) * (scales.has_min ? 2 : 1)) +
      steps_of(c.nv) * ((has_float_codes(p.b.dtype) ? 250 : 40) + 30 / steps_of(c.gy)) +
      steps_of(c.rm) * 3 + 15;
  const double warp = std::max(
      instructions, products * 2048 * 6 / steps_of(greater(job.device.cuda.tensor_lanes, 64)));
  const double units = steps_of(job.device.units);
  const double groups = steps_of(groups_of(p, shape) / p.batch_count());
  const double arithmetic =
      warp * steps_of(lesser(span_of(job, c), p.k)) / 32 *
      std::max(std::ceil(groups / units) * steps_of(shape.threads) / 128, 1.0);
  const double passed = (shape.splits > 1 ? 8 * steps_of(shape.splits * p.m * p.n) : 0) +
                        (reads_in_place(job, 0) ? 0 : 4 * steps_of(planes_for(job) * p.m * p.k));
  const double launches = 1 + (shape.splits > 1 ? 0.5 : 0) + (reads_in_place(job, 0) ? 0 : 0.5);
  shape.cycles = std::hypot(steps_of(p.batch_count()) * arithmetic,
                            memory_cycles(job, std::min(groups, units))) +
                 steps_of(p.batch_count()) *
                     (passed / job.device.cuda.bytes_per_cycle + launches * kLaunchCycles);
  return shape;
}

Values usual(const Job& job) {
  const ProductProblem& p = job.p;
  // Many rows take square tiles, whose warps read least from shared memory.
  Codes c = p.m > 64 ? Codes{4, 8, 2, 2, 2, 64, 1}
                     : Codes{4, covering(ceil_div(p.m, 8), 8), 1, 4, 1, 128, 1};
  // More work for each sum leaves registers for half as many.
  if (const Scales scales = scales_of(p.b.dtype);
      c.nv == 2 && (scales.has_min || scales.span < 32 || has_float_codes(p.b.dtype))) {
    c.nv = 1;
    c.gx = 4;
  }
  const auto shape = [&] { return kernel_shape(job, values_of(c)); };
  while (shape().local_bytes > job.device.local_bytes)
    (c.tk > 32 ? c.tk : c.rm > 2 ? c.rm : c.gx) /= 2;
  // Enough groups to fill the device and hide the memory's latency, while their sums stay small
  // beside the weights.
  const Index wanted =
      (p.m > 64 ? 1 : 3) * job.device.units / (groups_of(p, shape()) / p.batch_count());
  c.split = halved_to(16, lesser(wanted, p.k / greater(kLeastSplit, 4 * p.m)));
  return values_of(c);
}

/// `job` is one matrix of the batch, or some of its rows.
void multiply(Stream& stream, Job job, const Values& values, const ProductArguments& arguments) {
  const ProductProblem& p = job.p;
  const Index splits = kernel_shape(job, values).splits;
  const Block x{address_of(arguments.a, arguments.offsets.a), p.a, p.m, p.k};
  const bool in_place = reads_in_place(job, x.address);
  const Index plane_bytes = in_place ? 0 : round_up(2 * p.m * p.k, 256);
  const Index pitch = round_up(p.n, 8);
  stream.with_workspace(
      planes_for(job) * plane_bytes + (splits > 1 ? 4 * splits * p.m * pitch : 0),
      [&](void* memory) {
        const Block planes =
            in_place ? x : Block{address_of(memory, 0), {narrow_of(job), p.k, 1}, p.m, p.k};
        if (planes_for(job) > 1) {
          split_block(stream, x, planes, plane_bytes);
        } else if (!in_place) {
          convert_block(stream, x, planes);
        }
        job.own = {planes.address, 2 * planes.x.row_stride, plane_bytes,
                   span_of(job, fields_of<Codes>(values))};
        if (splits == 1) return launch(stream, kKernel, job, values, arguments);
        const Block sums{
            address_of(memory, planes_for(job) * plane_bytes), {DType::f32, pitch, 1}, p.m, p.n};
        Job partial = job;
        partial.p.c = sums.x;
        launch(stream, kKernel, partial, values,
               {.a = x.data(),
                .b = arguments.b,
                .c = sums.data(),
                .offsets = {.b = arguments.offsets.b}});
        finish_sums(stream, job, arguments, sums, splits);
      });
}

void run(Stream& stream, const Job& job, const Values& values, const ProductArguments& arguments) {
  const ProductProblem& p = job.p;
  const Index rows = round_up(ceil_div(kPlanesBytes, 2 * planes_for(job) * p.k), 128);
  Job some = job;
  some.p.batch = {};
  for (Operand* x : {&some.p.a, &some.p.b, &some.p.c}) x->batch_strides = {};
  for (Index index = 0; index < p.batch_count(); ++index) {
    for (Index first = 0; first < p.m; first += rows) {
      some.p.m = lesser(rows, p.m - first);
      ProductArguments own = arguments;
      own.offsets.a += batch_offset(p, p.a, index) + bytes_of(p.a.dtype, first * p.a.row_stride);
      own.offsets.b += batch_offset(p, p.b, index);
      own.offsets.c += batch_offset(p, p.c, index) + bytes_of(p.c.dtype, first * p.c.row_stride);
      multiply(stream, some, values, own);
    }
  }
}

const char* unsupported(const Job& job) {
  if (!job.quantized()) return "it is for quantized weights";
  if (!multiplies(job.device, narrow_of(job))) return "the device has no bf16 arithmetic";
  return job.p.k > kLongest ? "K is too long" : nullptr;
}

}  // namespace

const Family kCodes = {"qmma", "",       kParameters, is_product, unsupported,
                       usual,  shape_of, nullptr,     run};

}  // namespace cliffless::gpu::cuda
