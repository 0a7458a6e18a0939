// The families of conversion and softmax.
#include <cmath>

#include "gpu/families.hpp"

namespace cliffless::gpu {
namespace {

bool converts(const Problem& problem) { return problem.is<ConvertProblem>(); }
bool is_softmax(const Problem& problem) { return problem.is<SoftmaxProblem>(); }

/// Of a read and a write, with vectors along N or along M, of which `length` lanes are there.
double accesses(const Job& job, Index w, Index x_stride, Index y_stride, Index length) {
  const auto one = [&](DType dtype, Index stride) {
    const double part =
        job.device.is_cpu && length % w != 0 ? 1 / steps_of(ceil_div(length, w)) : 0;
    return std::lerp(job.access(dtype, stride, w), job.access(dtype, 0, lesser(w, length)), part);
  };
  return one(job.p.a.dtype, x_stride) + one(job.p.c.dtype, y_stride);
}

/// `usual` of something for each task, or less where that would leave cores idle.
Index shared_out(const Job& job, Index total, Index usual) {
  return std::clamp<Index>(job.p.batch_count() * total / (2 * job.device.units), 1, usual);
}

struct Runs {
  Index w, gx, each;
};
constexpr Parameter kRunsParameters[] = {{"w", {1, 2, 4, 8, 16}},
                                         {"gx", {1, 16, 32, 64, 128, 256}},
                                         {"each", {1, 2, 4, 8, 64, 1024, 4096}, "-"}};

Shape runs_shape(const Job& job, const Values& values) {
  const auto r = fields_of<Runs>(values);
  const ProductProblem& p = job.p;
  const Index room = r.gx * r.each * r.w;
  Shape shape{.threads = r.gx, .tile_n = even_piece(p.n, room, r.w)};
  shape.tile_m = even_piece(p.m, greater(room / shape.tile_n, 1), 1);
  shape.steps = steps_of(ceil_div(shape.tile_m * shape.tile_n, r.gx * r.w)) *
                accesses(job, r.w, p.a.col_stride, p.c.col_stride, p.n);
  return shape;
}

Values usual_runs(const Job& job) {
  if (job.device.is_cpu) return values_of(Runs{job.lanes(), 1, 4096});
  const Index narrower = lesser(size_of(job.p.a.dtype), size_of(job.p.c.dtype));
  return values_of(Runs{lesser(16 / narrower, 8), halved_to(256, job.device.group_threads), 2});
}

struct Transpose {
  Index w, gx, gy, each;
};
constexpr Parameter kTransposeParameters[] = {{"w", {2, 4, 8, 16}},
                                              {"gx", {1, 4, 8, 16}},
                                              {"gy", {1, 4, 8, 16}},
                                              {"each", {1, 2, 4, 8, 16, 32}, "-"}};

Shape transpose_shape(const Job& job, const Values& values) {
  const auto t = fields_of<Transpose>(values);
  const ProductProblem& p = job.p;
  Shape shape{.threads = t.gx * t.gy, .tile_m = even_piece(p.m, t.gy * t.each * t.w, t.w)};
  // A short side leaves room for a long one.
  const Index longer = t.gy * t.each * t.w / shape.tile_m;
  shape.tile_n = even_piece(p.n, t.gx * t.each * t.w * (shape.threads == 1 ? longer : 1), t.w);
  shape.steps =
      steps_of(ceil_div(shape.tile_m, t.gy * t.w) * ceil_div(shape.tile_n, t.gx * t.w) * t.w) *
      (accesses(job, t.w, p.a.row_stride, p.c.col_stride, lesser(p.m, p.n)) + 2);
  return shape;
}

Values usual_transpose(const Job& job) {
  if (job.device.is_cpu) return values_of(Transpose{greater(job.lanes(), 2), 1, 1, 8});
  const Index side = job.device.group_threads >= 256 ? 16 : job.device.group_threads >= 64 ? 8 : 4;
  return values_of(Transpose{4, lesser(side, 8), side, 1});
}

struct Softmax {
  Index w, team, gy, keep;
};
constexpr Parameter kSoftmaxParameters[] = {{"w", {1, 2, 4, 8, 16}},
                                            {"team", {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}},
                                            {"gy", {1, 2, 4, 8, 16, 32, 64, 128}},
                                            {"keep", {1, 4, 8, 16, 32, 512, 4096}}};

template <bool kAcross>
Shape softmax_shape(const Job& job, const Values& values) {
  const auto s = fields_of<Softmax>(values);
  const ProductProblem& p = job.p;
  const Index rows = s.gy * (kAcross ? s.w : 1);
  const Index pieces = ceil_div(kAcross ? p.n : ceil_div(p.n, s.w), s.team);
  Shape shape{.threads = s.team * s.gy, .tile_n = p.n};
  if (shape.threads * s.keep * s.w * job.real_bytes > (job.device.is_cpu ? 512 : 128) << 10 ||
      (s.keep > 32 && !job.device.is_cpu))
    shape.refusal = "what it keeps needs too much private memory";
  shape.local_bytes = job.device.is_cuda()
                          ? (3 * shape.threads + s.w) * job.real_bytes
                          : (s.team > 1 ? 3 * shape.threads : 1) * s.w * job.real_bytes;
  // On a CPU, a lone thread takes enough rows to be worth starting.
  const Index turns = s.team == 1 && job.device.is_cpu
                          ? shared_out(job, ceil_div(p.m, rows), ceil_div(2048, pieces))
                          : 1;
  shape.tile_m = even_piece(p.m, rows * turns, rows);
  const double moves = kAcross ? accesses(job, s.w, p.a.row_stride, p.c.row_stride, p.m)
                               : accesses(job, s.w, p.a.col_stride, p.c.col_stride, p.n);
  shape.steps = steps_of(shape.tile_m / rows) *
                (steps_of(pieces) * (10 + moves) + (kAcross ? 30 : 80) + 20 * std::log2(s.team));
  return shape;
}

bool has_whole_rows(const Job& job, Index w) {
  const ProductProblem& p = job.p;
  return p.n % w == 0 && has_rows_in_runs(p.a, p.m, w) && has_rows_in_runs(p.c, p.m, w);
}

/// Whether a GPU's rows may be cut into an aligned body and two ends.
bool may_be_ragged(const Job& job) {
  return !job.device.is_cpu && job.p.a.col_stride == 1 && job.p.c.col_stride == 1;
}

template <bool kAcross>
Values usual_softmax(const Job& job) {
  const ProductProblem& p = job.p;
  if (job.device.is_cpu) return values_of(Softmax{job.lanes(), 1, 1, 4096});
  const Index most = halved_to(256, job.device.group_threads);
  if (kAcross) {
    const Index team = covering(ceil_div(p.n, 8), halved_to(32, most / 8));
    return values_of(
        Softmax{job.lanes(), team, halved_to(128, greater(most / 2, 8 * team) / team), 8});
  }
  // Only whole vectors are kept. A long row has enough threads to take its ends apart, and in a
  // short one neighbouring threads read narrow vectors well enough.
  const bool is_long = may_be_ragged(job) && p.n >= 512 && most >= 16;
  Index w = job.lanes_along(is_long ? Operand{p.a.dtype, 0, 1} : p.a, p.m);
  while (w > 1 && !is_long && !has_whole_rows(job, w)) w /= 2;
  const Index pieces = ceil_div(p.n, w);
  const Index kept = 128 / (w * job.real_bytes);
  // Neighbours read at least 32 bytes together. In CUDA's largest team a thread keeps twice as
  // much, so that a row of 32768 is read only once.
  const Index least = lesser(pieces, 32 / bytes_of(p.a.dtype, w));
  const Index team =
      covering(greater(ceil_div(pieces, kept), least), job.device.is_cuda() ? 512 : most);
  const Index keep = covering(ceil_div(pieces, team),
                              team == 512 && job.real_bytes == 4 ? lesser(2 * kept, 32) : kept);
  return values_of(Softmax{w, team, halved_to(128, most / 2 / team), greater(keep, 4)});
}

template <bool kAcross>
void softmax_settings(const Job& job, Program& program) {
  const bool precise =
      job.real_bytes == 8 || (job.p.accuracy == Accuracy::strict && job.p.c.dtype == DType::f32);
  const Index w = program.value_of("w");
  program.set("RAGGED", !kAcross && may_be_ragged(job) && program.value_of("team") >= 2 * w &&
                            !(job.a_aligned && has_whole_rows(job, w)));
  program.set("ACROSS", kAcross);
  program.set("LOGARITHM", job.pass->log);
  program.set("PRECISE", precise);
}

}  // namespace

const Family kRuns = {
    "runs", R"(#include "runs.cl")", kRunsParameters, converts, nullptr, usual_runs, runs_shape,
    nullptr};
const Family kTranspose = {
    "transpose",
    R"(#include "transpose.cl")",
    kTransposeParameters,
    converts,
    [](const Job& job) { return job.pass->in_place ? "it cannot work in place" : nullptr; },
    usual_transpose,
    transpose_shape,
    nullptr};
const Family kAlong = {
    "along", R"(#include "softmax.cl")", kSoftmaxParameters,   is_softmax,
    nullptr, usual_softmax<false>,       softmax_shape<false>, softmax_settings<false>};
const Family kAcross = {
    "across", R"(#include "softmax.cl")", kSoftmaxParameters,  is_softmax,
    nullptr,  usual_softmax<true>,        softmax_shape<true>, softmax_settings<true>};

}  // namespace cliffless::gpu
