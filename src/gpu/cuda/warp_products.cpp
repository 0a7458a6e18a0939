// A few rows times weights, with a warp's own instructions.
#include <cmath>

#include "gpu/cuda/families.hpp"

namespace cliffless::gpu::cuda {
namespace {

/// For each of `tiles`, so that all together hide the memory's latency.
Index warps_for(const Job& job, Index tiles, Index turns, Index most) {
  return covering(lesser(ceil_div(32 * job.device.units, tiles), turns), most);
}

/// Their types are always compiled in: a test of them would stand in the innermost loop.
void set_types(const Job& job, Program& program) {
  program.set("TYPE_A", static_cast<Index>(job.p.a.dtype));
  program.set("TYPE_B", static_cast<Index>(job.p.b.dtype));
}

/// In which `shares` sets of lanes go through K, each with `unroll` times 32 weights at once.
Index turns_of(const Job& job, Index shares, Index unroll) {
  const Index span = greater(block_size(job.p.b.dtype), 32 * unroll);
  return ceil_div(job.p.k, shares * span) * span / (32 * unroll);
}

struct Warps {
  Index w, rm, gx, warps, unroll, rounded;
};
constexpr Parameter kWarpsParameters[] = {{"w", {4}},
                                          {"rm", {1, 2, 3, 4, 8}},
                                          {"gx", {1, 2, 4, 8}},
                                          {"warps", {1, 2, 4, 8, 16}, "-"},
                                          {"unroll", {1, 2, 4}, "STEPS"},
                                          Parameter::flag("rounded")};

Shape warps_shape(const Job& job, const Values& values) {
  const auto q = fields_of<Warps>(values);
  const Index threads = 32 * q.warps;
  Shape shape{nullptr, threads, 16 * q.warps * q.gx, q.rm, 4 * q.gx};
  if (threads / q.gx < q.rm) shape.refusal = "it needs a set of lanes to finish each row";
  if (q.rounded != 0 && job.p.accuracy == Accuracy::strict)
    shape.refusal = "rounding the activations needs relaxed accuracy";
  if (q.rounded != 0 && has_float_codes(job.p.b.dtype))
    shape.refusal = "the codes of B are not integers";
  const double rm = steps_of(q.rm);
  const double weight =
      (job.p.packed ? 0 : 0.5) + (q.rounded != 0 ? 0.3 + 0.35 * rm : 1.2 + 0.55 * rm);
  shape.steps =
      weight * steps_of(32 * q.unroll * ceil_div(turns_of(job, 32 / q.gx, q.unroll), q.warps)) +
      15 * rm + 20;
  return shape;
}

Values usual_warps(const Job& job) {
  const ProductProblem& p = job.p;
  const Index rm = p.m <= 4 ? p.m : p.m <= 6 ? 3 : 4;
  const Index rows = p.batch_count() * ceil_div(p.m, rm);
  // Fewer rows of weights a group where there would be too few groups to fill the device evenly.
  const Index gx = p.packed ? greater(halved_to(8, rows * p.n / (12 * job.device.units)), 2) : 2;
  // K-quants share their scales among 64 weights, and two steps of the others fill the pipeline.
  const Index unroll = rm <= 2 || block_size(p.b.dtype) > 32 ? 2 : 1;
  const Index warps =
      warps_for(job, rows * ceil_div(p.n, 4 * gx), turns_of(job, 32 / gx, unroll), 8);
  const bool rounds = p.accuracy == Accuracy::relaxed && !has_float_codes(p.b.dtype);
  return values_of(Warps{4, rm, gx, warps, unroll, rounds ? 1 : 0});
}

const char* too_long(const Job& job) { return job.p.k > INT32_MAX ? "K is too long" : nullptr; }

const char* warps_unsupported(const Job& job) {
  return job.quantized() ? too_long(job) : "it is for quantized weights";
}

void warps_settings(const Job& job, Program& program) {
  set_types(job, program);
  program.set("WHOLE_A", job.a_aligned && has_rows_in_runs(job.p.a, job.p.m, 4));
}

struct TensorCores {
  Index w, rm, gy, team, unroll;
};
constexpr Parameter kTensorCoresParameters[] = {{"w", {4}},
                                                {"rm", {1, 2, 4}},
                                                {"gy", {1, 2, 4, 8}},
                                                {"team", {1, 2, 4, 8, 16}},
                                                {"unroll", {1, 2, 4}, "STEPS"}};

bool whole_a(const Job& job) { return job.a_aligned && has_rows_in_runs(job.p.a, job.p.m, 8); }
bool whole_columns(const Job& job) {
  return job.b_aligned && has_rows_in_runs(transposed(job.p.b), job.p.n, 8);
}
bool whole_rows(const Job& job) {
  return job.b_aligned && !job.quantized() && !whole_columns(job) && job.p.n % 4 == 0 &&
         has_rows_in_runs(job.p.b, job.p.k, 4);
}

bool shifted_columns(const Job& job) {
  return !job.quantized() && job.p.b.row_stride == 1 && !whole_columns(job) && !whole_rows(job);
}

Index tensor_turns(const Job& job, Index unroll) {
  return job.quantized() ? turns_of(job, 4, unroll) : ceil_div(job.p.k, 32 * unroll);
}

Shape tensor_cores_shape(const Job& job, const Values& values) {
  const auto t = fields_of<TensorCores>(values);
  const Index threads = 32 * t.gy * t.team;
  Shape shape{nullptr, threads, 16 * (t.team > 1 ? threads : 1), 8 * t.rm, 32 * t.gy};
  // A warp's instructions for 32 of K. One that multiplies takes 2048 of the tensor lanes' turns,
  // of which this form gets about two thirds; without tensor cores it is emulated.
  const Index lanes = job.device.cuda.tensor_lanes;
  const double product = lanes > 0 ? 96 * steps_of(job.device.f32_lanes) / steps_of(lanes) : 128;
  const double a = !whole_a(job) ? 60 : is_16_bits(job.p.a.dtype) ? 16 : 36;
  const double b = job.quantized()        ? 100
                   : whole_columns(job)   ? 64
                   : whole_rows(job)      ? 80
                   : shifted_columns(job) ? 140
                                          : 300;
  const double instructions = b + steps_of(t.rm) * (a + 4 * product);
  const Index terms = t.unroll * (job.quantized() ? 4 : 1);
  shape.steps = instructions / 8 * steps_of(terms * ceil_div(tensor_turns(job, t.unroll), t.team)) +
                steps_of(2 * t.rm) * (6 + 2 * std::log2(t.team));
  return shape;
}

Values usual_tensor_cores(const Job& job) {
  const ProductProblem& p = job.p;
  const Index rm = covering(ceil_div(p.m, 8), 4);
  const Index tiles = p.batch_count() * ceil_div(p.m, 8 * rm) * ceil_div(p.n, 32);
  const Index unroll = block_size(p.b.dtype) == 32 ? 1 : job.quantized() || rm == 4 ? 2 : 4;
  const Index team = warps_for(job, tiles, tensor_turns(job, unroll), 8);
  return values_of(
      TensorCores{4, rm, covering(ceil_div(p.n, 32), greater(4 / team, 1)), team, unroll});
}

void tensor_cores_settings(const Job& job, Program& program) {
  set_types(job, program);
  program.set("NARROW", static_cast<Index>(narrow_type(job).value_or(DType::f16)));
  program.set("CAPABILITY", job.device.cuda.capability);
  program.set("WHOLE_A", whole_a(job));
  program.set("WHOLE_B",
              !job.quantized() && (whole_columns(job) || whole_rows(job) || shifted_columns(job)));
  program.set("SHIFTED", shifted_columns(job));
  program.set("BY_ROWS", whole_rows(job));
}

const char* tensor_cores_unsupported(const Job& job) {
  if (narrow_type(job)) return too_long(job);
  return job.quantized() && job.p.accuracy == Accuracy::strict
             ? "rounding to 16 bits needs relaxed accuracy"
             : "the device's tensor cores do not take these types";
}

}  // namespace

std::optional<DType> narrow_type(const Job& job) {
  const ProductProblem& p = job.p;
  if (p.accumulator_type() != DType::f32) return std::nullopt;
  if (job.quantized() ? p.accuracy == Accuracy::strict : p.a.dtype != p.b.dtype)
    return std::nullopt;
  // Only bf16 has the range of f32 activations, and of these formats' scales.
  const bool fits_f16 = p.a.dtype == DType::f16 && p.b.dtype != DType::mxfp4 &&
                        p.b.dtype != DType::fp8 && p.b.dtype != DType::int4;
  const DType type = !job.quantized() || fits_f16 ? p.a.dtype : DType::bf16;
  return multiplies(job.device, type) ? std::optional(type) : std::nullopt;
}

const Family kWarps = {"qwarp",           R"(#include "qwarp.cu")",
                       kWarpsParameters,  is_product,
                       warps_unsupported, usual_warps,
                       warps_shape,       warps_settings};
const Family kTensorCores = {"mma",
                             R"(#include "mma.cu")",
                             kTensorCoresParameters,
                             is_product,
                             tensor_cores_unsupported,
                             usual_tensor_cores,
                             tensor_cores_shape,
                             tensor_cores_settings};

}  // namespace cliffless::gpu::cuda
