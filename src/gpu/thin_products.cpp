// The families that read their operands in place: for small products, and for a few rows.
#include <cmath>

#include "gpu/families.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu {
namespace {

/// The threads that a GPU needs to hide its memory's latency.
Index wanted_threads(const Job& job) { return 1024 * job.device.units; }

/// A team's way through local memory, with `vectors` of sums.
void add_team(Shape& shape, const Job& job, Index team, Index vectors, Index w) {
  if (team == 1) return;
  shape.local_bytes = shape.threads * (job.device.is_cuda() ? 1 : vectors) * w * job.real_bytes;
  shape.steps += std::log2(team) * steps_of(vectors + 4);
}

/// The most threads in a group, each with `vectors` of sums in local memory.
Index most_threads(const Job& job, Index vectors) {
  if (job.device.is_cuda()) return 256;
  return halved_to(256,
                   lesser(job.device.group_threads,
                          job.device.local_bytes / 2 / (vectors * job.lanes() * job.real_bytes)));
}

/// On a CPU, B comes from beyond the first cache unless it is small.
double b_access(const Job& job, Index stride, Index w) {
  const bool far = job.device.is_cpu && bytes_of(job.p.b.dtype, job.p.n * job.p.k) > 32 << 10;
  return job.access(job.p.b.dtype, stride, w) + (far ? 2 : 0);
}

const char* dense_only(const Job& job) {
  return job.quantized() ? "it takes no quantized weights" : nullptr;
}

struct Direct {
  Index w, rm, nv, gx, gy, team, unroll;
};
constexpr Parameter kDirectParameters[] = {
    {"w", {1, 2, 4, 8, 16}},          {"rm", {1, 2, 4, 8}},     {"nv", {1, 2, 4, 64, 256}},
    {"gx", {1, 2, 4, 8, 16, 32, 64}}, {"gy", {1, 2, 4, 8, 16}}, {"team", {1, 2, 4, 8, 16, 32, 64}},
    {"unroll", {1, 2, 4, 8}, "STEPS"}};

Shape direct_shape(const Job& job, const Values& values) {
  const auto d = fields_of<Direct>(values);
  const ProductProblem& p = job.p;
  const Index run = d.gx * d.w / job.parts;
  const Index sums = d.rm * job.parts;
  Shape shape{nullptr, d.gx * d.gy * d.team, 0, d.gy * d.rm, d.nv * run};
  const bool strip = d.nv > 4;
  if (strip && (shape.threads > 1 || !job.device.is_cpu))
    shape.refusal = "a long strip is for groups of one thread on a CPU";
  if (!strip && sums * d.nv > 16) shape.refusal = "its sums need too many registers";
  if (strip) {
    const Index share = ceil_div(job.device.units, p.batch_count() * ceil_div(p.m, d.rm));
    const Index strips = round_up(ceil_div(p.n, shape.tile_n), share);
    shape.tile_n = round_up(ceil_div(p.n, strips), 2 * run);
  }
  const double vectors = steps_of(shape.tile_n / run);
  // The edge of a tile goes a lane at a time.
  const double edge =
      job.device.is_cpu && p.n % run != 0 ? 20 / steps_of(ceil_div(p.n, shape.tile_n)) : 0;
  const double loads =
      vectors * b_access(job, p.b.col_stride, d.w) +
      steps_of(sums) * job.access(p.a.dtype, 1, 1) * (job.device.is_cpu ? 1 : 2 / steps_of(d.gx));
  const double products = vectors * steps_of(sums) * (strip ? 0.5 + 1 / steps_of(d.unroll) : 0.5);
  shape.steps = (std::max({products, loads / 2, 4.0}) + edge) * steps_of(ceil_div(p.k, d.team)) +
                vectors * steps_of(d.rm) * (8 + job.access(p.c.dtype, p.c.col_stride, d.w));
  add_team(shape, job, d.team, sums * d.nv, d.w);
  return shape;
}

Values usual_direct(const Job& job) {
  const ProductProblem& p = job.p;
  const Index w = job.lanes();
  const Index rm = p.m == 1 ? 1 : 4 / job.parts;
  const Index runs = ceil_div(p.n * job.parts, w);
  if (job.device.is_cpu) {
    const bool strip = runs > 8 && p.m <= 8;
    return values_of(Direct{w, rm, strip ? 256 : lesser(runs, 2), 1, 1, 1,
                            strip && rm == 1 ? 8 : 4 / job.parts});
  }
  // A few rows have few groups, so on CUDA these are narrow and deep.
  const bool deep = job.device.is_cuda() && p.m <= rm;
  const Index most = deep ? 512 : most_threads(job, rm * job.parts);
  const Index gx = covering(runs, lesser(most, p.m <= rm && !deep ? 16 : 8));
  const Index gy = covering(ceil_div(p.m, rm), lesser(most / gx, 8));
  const Index threads = p.batch_count() * ceil_div(p.m, rm) * runs;
  const Index team =
      covering(lesser(wanted_threads(job) / threads, p.k / 16), lesser(most / (gx * gy), 64));
  return values_of(Direct{w, rm, 1, gx, gy, team, 4});
}

struct Dot {
  Index w, rm, rn, team, gy, unroll;
};
constexpr Parameter kDotParameters[] = {
    {"w", {1, 2, 4, 8, 16}},      {"rm", {1, 2, 4, 8}},
    {"rn", {1, 2, 3, 4, 8}},      {"team", {1, 2, 4, 8, 16, 32, 64, 128, 256}},
    {"gy", {1, 2, 4, 8, 16, 32}}, {"unroll", {1, 2, 4}, "STEPS"}};

Shape dot_shape(const Job& job, const Values& values) {
  const auto d = fields_of<Dot>(values);
  const ProductProblem& p = job.p;
  const Index sums = d.rm * d.rn * job.parts;
  Shape shape{sums > 32 ? "its sums need too many registers" : nullptr, d.team * d.gy, 0, d.rm,
              d.gy * d.rn};
  const double loads = steps_of(d.rm) * job.access(p.a.dtype, p.a.col_stride, d.w) +
                       steps_of(d.rn) * b_access(job, p.b.row_stride, d.w);
  const Index runs = ceil_div(p.k * job.parts, d.w);
  const double edge = job.device.is_cpu && p.k * job.parts % d.w != 0 ? 20 : 0;
  shape.steps = std::max({steps_of(sums) / 2, loads / 2, 4.0}) * steps_of(ceil_div(runs, d.team)) +
                edge * steps_of(d.rm + d.rn) + (job.device.is_cpu ? 25 : 5) * steps_of(d.rm * d.rn);
  add_team(shape, job, d.team, sums, d.w);
  return shape;
}

Values usual_dot(const Job& job) {
  const ProductProblem& p = job.p;
  const Index w = p.m == 1 ? job.lanes_along(transposed(p.b), p.n) : job.lanes();
  const Index rm = p.m == 1 ? 1 : (job.device.is_cuda() && p.m > 4 ? 8 : 4) / job.parts;
  if (job.device.is_cpu)
    return values_of(Dot{w, rm, rm == 1 ? 8 / job.parts : 3, 1, 1, rm == 1 ? 2 : 1});
  const Index most = most_threads(job, 2 * rm * job.parts);
  const Index pairs = p.batch_count() * ceil_div(p.m, rm) * ceil_div(p.n, 2);
  const Index team =
      covering(lesser(p.k * job.parts / (4 * w), greater(wanted_threads(job) / pairs, 32)), most);
  return values_of(
      Dot{w, rm, 2, team, halved_to(32, lesser(most, 128) / team), rm * job.parts == 8 ? 2 : 4});
}

struct Quantized {
  Index w, rm, nv, gx, team;
};
constexpr Parameter kQuantizedParameters[] = {{"w", {1, 2, 4, 8, 16}},
                                              {"rm", {1, 2, 4, 8}},
                                              {"nv", {1, 2, 4, 8}},
                                              {"gx", {1, 2, 4, 8, 16, 32, 64}},
                                              {"team", {1, 2, 4, 8, 16, 32, 64}}};

Shape quantized_shape(const Job& job, const Values& values) {
  const auto q = fields_of<Quantized>(values);
  const ProductProblem& p = job.p;
  Shape shape{nullptr, q.gx * q.team, 0, q.rm, q.gx * q.nv * q.w};
  const Index block = block_size(p.b.dtype);
  const double weight = (p.packed ? 1 : 1.5) + steps_of(q.rm) / 2;
  shape.steps =
      weight * steps_of(q.nv * block * ceil_div(p.k / block, q.team)) + steps_of(8 * q.rm * q.nv);
  add_team(shape, job, q.team, q.rm * q.nv, q.w);
  return shape;
}

Values usual_quantized(const Job& job) {
  const ProductProblem& p = job.p;
  const Index w = job.lanes();
  const Index rm = p.m == 1 ? 1 : p.m == 2 ? 2 : 4;
  if (job.device.is_cpu)
    return values_of(Quantized{w, rm, p.packed ? 32 / greater(w, 4) : 1, 1, 1});
  const Index most = most_threads(job, rm);
  const Index team = covering(p.k / block_size(p.b.dtype), halved_to(32, most / 8));
  return values_of(Quantized{w, rm, 1, halved_to(p.packed ? 8 : 4, most), team});
}

}  // namespace

const Family kDirect = {"direct",          R"(#include "direct.cl")",
                        kDirectParameters, is_product,
                        dense_only,        usual_direct,
                        direct_shape,      nullptr};
const Family kDot = {
    "dot",  R"(#include "dot.cl")", kDotParameters, is_product, dense_only, usual_dot, dot_shape,
    nullptr};
const Family kQuantized = {
    "qdot",
    R"(#include "qdot.cl")",
    kQuantizedParameters,
    is_product,
    [](const Job& job) { return job.quantized() ? nullptr : "it is for quantized weights"; },
    usual_quantized,
    quantized_shape,
    nullptr};

void scale_output(Stream& stream, const ProductProblem& problem,
                  const ProductArguments& arguments) {
  if (arguments.beta == 1 && arguments.beta_imag == 0) return;
  ProductProblem output = problem;
  output.k = 0;
  output.packed = output.gathers = false;
  output.a = output.b = {part_of(problem.accumulator_type())};
  const Job job(stream.device(), output, problem.c.col_stride != 1);
  if (job.real_bytes == 8 && !job.device.has_f64) refuse_on(job.device, problem);
  // The sums are 0. As -0, they leave even the sign of a zero that is added to them.
  ProductArguments scaling = arguments;
  scaling.a = scaling.b = arguments.c;
  scaling.alpha =
      arguments.beta == 0 && arguments.beta_imag == 0 && arguments.bias == nullptr ? 1 : -1;
  scaling.complex_alpha = {};
  launch_usual(stream, kDirect, job, scaling);
}

}  // namespace cliffless::gpu
