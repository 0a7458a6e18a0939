// The families of attention. kernels/attention.cl says how its operands reach them.
#include "gpu/families.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu {
namespace {

bool is_attention(const Problem& problem) { return problem.is<AttentionProblem>(); }

const char* unsupported(const Job& job) {
  return job.p.m > INT32_MAX ? "a group has too many rows" : nullptr;
}

/// The most that one tile of rows sees.
Index keys_of(const Job& job) {
  const AttentionProblem& p = *job.attention;
  return p.window > 0 ? lesser(p.keys, p.window + 64) : p.keys;
}

/// Enough groups to fill the device, if each still gets `least` keys.
Index splits_for(const Job& job, const Shape& one, Index least) {
  const Index wanted = (job.device.is_cpu ? 1 : 4) * job.device.units / groups_of(job.p, one);
  return halved_to(256, lesser(wanted, keys_of(job) / least));
}

/// The size of the source's Rows.
Index rows_bytes(Index rows, Index keys, Index w) {
  return rows * (4 * (keys + w) + 4 * keys / w + 40) + 64;
}

constexpr Parameter kSplitParameter = {"split", {1, 2, 4, 8, 16, 32, 64, 128, 256}, "-"};

struct Prefill {
  Index w, rm, nv, gx, gy, split;
};
constexpr Parameter kPrefillParameters[] = {
    {"w", {4}},      {"rm", {1, 2, 4, 8}},  {"nv", {1, 2, 4}},
    {"gx", {8, 16}}, {"gy", {2, 4, 8, 16}}, kSplitParameter};

Shape prefill_shape(const Job& job, const Values& values) {
  const auto t = fields_of<Prefill>(values);
  const Index rows = t.gy * t.rm;
  const Index keys = t.gx * t.w;
  Shape shape{.threads = t.gx * t.gy,
              .local_bytes = rows_bytes(rows, keys, t.w) + 64 * (rows + keys + 3 * t.w),
              .tile_m = rows,
              .tile_n = t.nv * keys,
              .splits = t.split};
  if (t.rm * t.nv > 16) shape.refusal = "its sums need too many registers";
  const double block = steps_of(round_up(job.p.k, 16)) * (steps_of(t.rm) * 0.6 + 2) +
                       steps_of(keys * t.nv) * (steps_of(t.rm) * 0.7 + 3) + 40 * steps_of(t.rm);
  shape.steps = block * steps_of(ceil_div(keys_of(job), keys * t.split)) + 200;
  return shape;
}

Values usual_prefill(const Job& job) {
  const Index threads = halved_to(128, job.device.group_threads);
  const Index gx = threads >= 32 ? 16 : 8;
  Prefill t{4, 8, covering(ceil_div(job.p.n, 4 * gx), 2), gx, greater(threads / gx, 2), 1};
  const auto shape = [&] { return prefill_shape(job, values_of(t)); };
  while (t.rm > 1 &&
         (shape().local_bytes > job.device.local_bytes || shape().tile_m >= 2 * job.p.m))
    t.rm /= 2;
  t.split = splits_for(job, shape(), 512);
  return values_of(t);
}

struct Decode {
  Index w, rm, gx, gy, split;
};
constexpr Parameter kDecodeParameters[] = {{"w", {4, 8}},
                                           {"rm", {1, 2, 4, 8}},
                                           {"gx", {8, 16, 32, 64}},
                                           {"gy", {2, 4, 8, 16}},
                                           kSplitParameter};

/// Few sizes, so that there are few programs.
Index depth_of(const Job& job) { return greater(covering(greater(job.p.k, 1), kMaxHeadSize), 128); }

Shape decode_shape(const Job& job, const Values& values) {
  const auto d = fields_of<Decode>(values);
  const Index threads = d.gx * d.gy;
  Shape shape{
      .threads = threads,
      .local_bytes = rows_bytes(d.rm, threads, d.w) + 4 * (d.rm * depth_of(job) + threads * d.w),
      .tile_m = d.rm,
      .tile_n = d.gx * d.w,
      .splits = d.split};
  if (threads > 256 || d.rm * d.w > 32) shape.refusal = "its sums need too many registers";
  // Each product of vectors has a load from local memory, where `prefill` shares one among several.
  const double block = steps_of(ceil_div(job.p.k, d.w) + d.gx) * (steps_of(d.rm) * 1.3 + 1) +
                       10 * steps_of(d.rm) + 30;
  shape.steps = block * steps_of(ceil_div(keys_of(job), threads * d.split)) + 100;
  return shape;
}

Values usual_decode(const Job& job) {
  const ProductProblem& p = job.p;
  const Index threads = greater(halved_to(128, job.device.group_threads), 16);
  const Index rm = covering(p.m, 8);
  const Index w = p.b.dtype != DType::f32 && rm <= 4 ? 8 : 4;
  const Index gx = greater(covering(ceil_div(p.n, w), threads / 2), 8);
  Decode d{w, rm, gx, threads / gx, 1};
  const auto shape = [&] { return decode_shape(job, values_of(d)); };
  while (d.rm > 1 && shape().local_bytes > job.device.local_bytes) d.rm /= 2;
  d.split = splits_for(job, shape(), threads);
  return values_of(d);
}

void common_settings(const Job& job, Program& program) {
  program.set("TYPE_V", static_cast<Index>(job.attention->v.dtype));
  program.set("PRECISE", job.p.accuracy == Accuracy::strict && job.p.c.dtype == DType::f32);
}

void decode_settings(const Job& job, Program& program) {
  common_settings(job, program);
  program.set("DEPTH", depth_of(job));
}

constexpr Parameter kMergeParameters[] = {{"w", {4, 8}}};
constexpr Family kMerge = helper(
    "merge", R"(#include "merge.cl")", kMergeParameters,
    [](const Job& /*job*/, const Values& values) {
      return Shape{.threads = 16, .tile_n = 16 * values[0]};
    },
    common_settings);

}  // namespace

const Family kPrefill = {"prefill",          R"(#include "prefill.cl")",
                         kPrefillParameters, is_attention,
                         unsupported,        usual_prefill,
                         prefill_shape,      common_settings};
const Family kDecode = {"decode",          R"(#include "decode.cl")",
                        kDecodeParameters, is_attention,
                        unsupported,       usual_decode,
                        decode_shape,      decode_settings};

void attend(Stream& stream, const Family& family, Job job, const Values& values,
            const AttentionArguments& arguments) {
  const AttentionProblem& p = *job.attention;
  const AttentionArguments::Offsets& offsets = arguments.offsets;
  const PerHead& sinks = arguments.sinks;
  const PerHead& slopes = arguments.slopes;
  Operand mask = p.mask.value_or(Operand{});
  mask.batch_strides[p.batch.size()] *= p.heads_a_group();
  job.more = {{{arguments.v, offsets.v, p.v},
               {arguments.mask, offsets.mask, mask},
               {slopes.data, slopes.offset, {slopes.dtype, 0, slopes.stride}}}};
  job.own = {p.heads_a_group(),
             p.queries,
             p.keys,
             !p.causal      ? 0
             : p.window > 0 ? p.window
                            : p.keys + 1,
             bits_of(arguments.softcap, 4),
             (p.has_sinks ? 1 : 0) + (p.mask ? 2 : 0) + (p.has_slopes ? 4 : 0)};
  const ProductArguments operands{.a = arguments.q,
                                  .b = arguments.k,
                                  .c = arguments.y,
                                  .alpha = arguments.scale,
                                  .bias = sinks.data,
                                  .bias_type = sinks.dtype,
                                  .bias_stride = sinks.stride,
                                  .offsets = {offsets.q, offsets.k, offsets.y, sinks.offset}};
  with_fitting_plan(stream, family, job, values, [&](Job fitted, const Values& plan) {
    const Index w = plan[0];
    const Index splits = fitted.own[6] = family.shape(fitted, plan).splits;
    const Index bytes = 4 * job.p.batch_count() * job.p.m * splits * (round_up(job.p.n, w) + w);
    stream.with_workspace(splits > 1 ? bytes : 0, [&](void* memory) {
      fitted.workspace = memory;
      launch_exactly(stream, family, fitted, plan, operands);
      if (splits > 1) launch_exactly(stream, kMerge, fitted, {w}, operands);
    });
  });
}

}  // namespace cliffless::gpu
