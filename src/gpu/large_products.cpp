// The two families that copy blocks of their operands: into local memory, or into private.
#include <cmath>

#include "gpu/families.hpp"

namespace cliffless::gpu {
namespace {

/// The steps that it takes to copy a vector of an operand, along whichever way it lies.
double copy_steps(const Job& job, const Operand& x, Index w) {
  if (is_quantized(x.dtype)) return job.p.packed ? 2 : 3;
  return x.col_stride != 1 && x.row_stride == 1 ? job.access(x.dtype, 1, w) + 3
                                                : job.access(x.dtype, x.col_stride, w) + 1;
}

struct Tiles {
  Index w, rm, nv, gx, gy, tk, unroll, local, pad;
};
constexpr Parameter kTilesParameters[] = {{"w", {1, 2, 4, 8}},
                                          {"rm", {2, 4, 8}},
                                          {"nv", {1, 2, 4}},
                                          {"gx", {4, 8, 16, 32}},
                                          {"gy", {4, 8, 16, 32}},
                                          {"tk", {8, 16, 32}},
                                          {"unroll", {1, 4, 8}, "STEPS"},
                                          {"local", {1, 2, 3}},
                                          Parameter::flag("pad")};

Shape tiles_shape(const Job& job, const Values& values) {
  const auto t = fields_of<Tiles>(values);
  const ProductProblem& p = job.p;
  const Index staged = ((t.local & 1) != 0 ? t.gy * t.rm + t.pad * t.w : t.w) +
                       ((t.local & 2) != 0 ? (t.gx * t.nv + t.pad) * t.w : t.w);
  Shape shape{nullptr, t.gx * t.gy, t.tk * staged * job.real_bytes, t.gy * t.rm / job.parts,
              t.gx * t.nv * t.w / job.parts};
  if (t.rm * t.nv * t.w * job.real_bytes > 512) shape.refusal = "its sums need too many registers";
  if (job.quantized() && (t.tk != 32 || t.local == 1))
    shape.refusal = "quantized weights are decoded into local memory, 32 at a time";
  const double copies = (steps_of(t.gy * t.rm / t.w) * copy_steps(job, p.a, t.w) +
                         steps_of(t.gx * t.nv) * copy_steps(job, p.b, t.w)) /
                        steps_of(shape.threads);
  const double term = steps_of(t.rm * t.nv) / 2 + steps_of(t.nv + ceil_div(t.rm, t.w)) / 4 + copies;
  // A CPU device keeps what crosses a barrier in memory.
  shape.steps = (job.device.is_cpu ? 4 : 1) * term * steps_of(round_up(p.k, t.tk)) +
                steps_of(t.rm * t.nv) * (4 + job.access(p.c.dtype, p.c.col_stride, t.w));
  return shape;
}

Values usual_tiles(const Job& job) {
  const ProductProblem& p = job.p;
  Tiles t{16 / job.real_bytes, 8, 2, 16, 16, job.quantized() ? 32 : 16, 8, 3, 1};
  const auto shape = [&] { return tiles_shape(job, values_of(t)); };
  while (t.gx > 4 && shape().threads > job.device.group_threads) (t.gx == t.gy ? t.gy : t.gx) /= 2;
  // Smaller tiles, where large ones would not fit, be mostly empty, or leave the device idle.
  const auto too_large = [&](Index tile, Index size) {
    const Shape s = shape();
    return s.local_bytes > job.device.local_bytes || tile >= 2 * size ||
           p.batch_count() * ceil_div(p.m, s.tile_m) * ceil_div(p.n, s.tile_n) < job.device.units;
  };
  if (too_large(shape().tile_m, p.m)) t.rm = 4;
  if (too_large(shape().tile_n, p.n)) t.nv = 1;
  if (too_large(shape().tile_m, p.m) && t.gy > 4) t.gy /= 2;
  if (too_large(shape().tile_n, p.n) && t.gx > 4) t.gx /= 2;
  return values_of(t);
}

struct Registers {
  Index w, rm, nv, unroll, mc, nc, kc;
};
constexpr Parameter kRegistersParameters[] = {{"w", {1, 2, 4, 8, 16}},
                                              {"rm", {2, 4, 6, 8, 12}},
                                              {"nv", {1, 2, 3, 4}},
                                              {"unroll", {1, 2, 4, 8}, "STEPS"},
                                              {"mc", {12, 48, 96, 132, 264, 348, 528}},
                                              {"nc", {16, 48, 96, 128, 192, 256, 384}},
                                              {"kc", {32, 128, 256, 512}}};

Shape registers_shape(const Job& job, const Values& values) {
  const auto r = fields_of<Registers>(values);
  const ProductProblem& p = job.p;
  const Index rows = r.rm / job.parts;
  const Index cols = r.nv * r.w / job.parts;
  const Index mc = round_up(r.mc, rows);
  const Index nc = round_up(r.nc / job.parts, cols);
  Shape shape;
  // It lies on a thread's stack.
  const Index private_reals = (mc + r.kc) * nc * job.parts + rows * r.w * r.kc;
  if (private_reals * job.real_bytes > (job.device.is_cpu ? 1 << 20 : 16 << 10))
    shape.refusal = "its blocks need too much private memory";
  if (r.rm * r.nv > 32) shape.refusal = "its sums need too many registers";

  const double a_steps = copy_steps(job, p.a, r.w);
  const double b_steps = copy_steps(job, p.b, r.w);
  const double c_steps = 2 + job.access(p.c.dtype, p.c.col_stride, r.w);
  const double per_number = steps_of(job.parts) / steps_of(r.w);
  // Of the cuts with a few more tiles than the blocks need, the one that ends first on all cores.
  double least = INFINITY;
  for (Index more_m = 0; more_m < 4; ++more_m) {
    for (Index more_n = 0; more_n < 4; ++more_n) {
      const Index spread = 1 + static_cast<Index>(std::sqrt(steps_of(job.device.units))) / 3;
      const Index tm = round_up(ceil_div(p.m, ceil_div(p.m, mc) + more_m * spread), rows);
      const Index tn = round_up(ceil_div(p.n, ceil_div(p.n, nc) + more_n * spread), cols);
      const double term =
          steps_of(tm * tn * job.parts) / 2 + steps_of(tm) * a_steps + steps_of(tn) * b_steps;
      const double steps = per_number * (term * steps_of(p.k) + steps_of(tm * tn) * c_steps) + 200;
      const Index tasks = p.batch_count() * ceil_div(p.m, tm) * ceil_div(p.n, tn);
      if (const double all = steps * steps_of(ceil_div(tasks, job.device.units)); all < least) {
        least = all;
        shape.tile_m = tm;
        shape.tile_n = tn;
        // A GPU keeps private arrays in its slowest memory.
        shape.steps = job.device.is_cpu ? steps : 20 * steps;
      }
    }
  }
  return shape;
}

Values usual_registers(const Job& job) {
  if (!job.device.is_cpu) return values_of(Registers{job.lanes(), 4, 2, 1, 12, 16, 32});
  // A CPU with vectors of 64 bytes has 32 of them. The blocks take under 512 KB.
  return values_of(Registers{job.lanes(), 6, job.device.vector_bytes >= 64 ? 4 : 2, 4, 264,
                             job.real_bytes == 8 ? 96 : 192, 256});
}

}  // namespace

const Family kTiles = {"tiles",          R"(#include "tiles.cl")",
                       kTilesParameters, is_product,
                       nullptr,          usual_tiles,
                       tiles_shape,      nullptr};
const Family kRegisters = {"registers",
                           R"(#include "registers.cl")",
                           kRegistersParameters,
                           is_product,
                           nullptr,
                           usual_registers,
                           registers_shape,
                           nullptr};

}  // namespace cliffless::gpu
