#include "gpu/cuda/passes.hpp"

#include "gpu/cuda/families.hpp"
#include "gpu/families.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu::cuda {
namespace {

constexpr Index kThreads = 256;

constexpr Parameter kFinishParameters[] = {{"w", {4}}, {"rm", {4}}};
constexpr Family kExpand = helper("expand", R"(#include "expand.cu")", {kFinishParameters, 1},
                                  [](const Job& /*job*/, const Values& values) {
                                    return Shape{nullptr, kThreads, 0, kThreads, 32 * values[0]};
                                  });
constexpr Family kFinish =
    helper("finish", R"(#include "finish.cu")", kFinishParameters,
           [](const Job& /*job*/, const Values& values) {
             return Shape{nullptr, kThreads, 0, kThreads / 32 * values[1], 32 * values[0]};
           });

constexpr Parameter kPlanesParameters[] = {{"w", {8}}, {"planes", {2, 3}}};
constexpr Family kPlanes =
    helper("planes", R"(#include "planes.cu")", kPlanesParameters,
           [](const Job& job, const Values& values) {
             const Index cols = lesser(round_up(job.p.n, values[0]), 2 * kThreads * values[0]);
             return Shape{nullptr, kThreads, 0, 2 * kThreads * values[0] / cols, cols};
           });

struct Scale {
  Index w, across, team, gy;
};
constexpr Parameter kScaleParameters[] = {{"w", {}}, {"across", {}}, {"team", {}}, {"gy", {}}};
constexpr Family kScale = helper(
    "scale", R"(#include "scale.cu")", kScaleParameters, [](const Job& job, const Values& values) {
      const auto s = fields_of<Scale>(values);
      return Shape{nullptr, s.team * s.gy, 0, s.gy * (s.across != 0 ? s.w : 1), job.p.n};
    });

Job conversion(const Stream& stream, const Block& from, const Block& to) {
  ConvertProblem p;
  p.m = from.rows;
  p.n = from.cols;
  p.x = from.x;
  p.y = to.x;
  return {stream.device(), p};
}

}  // namespace

void convert_block(Stream& stream, const Block& from, const Block& to) {
  if (to.x.col_stride != 1) return convert_block(stream, from.turned(), to.turned());
  launch_usual(stream, kRuns, conversion(stream, from, to), {.a = from.data(), .c = to.data()});
}

void split_block(Stream& stream, const Block& from, const Block& to, Index apart) {
  if (planes_of(from.x.dtype) == 1) return convert_block(stream, from, to);
  if (to.x.col_stride != 1) return split_block(stream, from.turned(), to.turned(), apart);
  Job job = conversion(stream, from, to);
  job.own[0] = apart;
  launch(stream, kPlanes, job, {8, planes_of(from.x.dtype)}, {.a = from.data(), .c = to.data()});
}

void expand_block(Stream& stream, const Block& from, bool packed, const Block& to) {
  ProductProblem p;
  p.packed = packed;
  p.m = p.k = from.rows;
  p.n = from.cols;
  p.b = from.x;
  p.a = p.c = to.x;
  launch(stream, kExpand, {stream.device(), p, false}, {4}, {.b = from.data(), .c = to.data()});
}

void scale_rows(Stream& stream, const Block& from, const Block& to, Index shifts) {
  Job job = conversion(stream, from, to);
  job.own[0] = shifts;
  const Index team = from.cols > 1024 ? 128 : 32;
  launch(stream, kScale, job,
         values_of(to.x.col_stride != 1 ? Scale{8, 1, kThreads / 4, 4}
                                        : Scale{8, 0, team, kThreads / team}),
         {.a = from.data(), .c = to.data()});
}

void finish_sums(Stream& stream, const Job& job, ProductArguments arguments, const Block& sums,
                 Index planes) {
  ProductProblem p = job.p;
  p.packed = false;
  p.a = p.b = sums.x;
  arguments.a = sums.data();
  arguments.offsets.a = 0;
  Job finish(job.device, p, false);
  finish.pass = {.converts = true};
  finish.own[0] = planes;
  launch(stream, kFinish, finish, {4, 4}, arguments);
}

void join_sums(Stream& stream, Job job, const ProductArguments& arguments, const Block& sums,
               Index a_planes, Index b_planes) {
  Family join = kTiles;
  join.name = "join";
  join.text = R"(#include "join.cu")";
  job.own = {sums.address, a_planes, b_planes};
  launch_usual(stream, join, job, arguments);
}

void rescale_sums(Stream& stream, Job job, const ProductArguments& arguments, const Block& sums,
                  Index a_shifts, Index b_shifts) {
  Family rescale = kTiles;
  rescale.name = "rescale";
  rescale.text = R"(#include "rescale.cu")";
  job.own = {a_shifts, b_shifts, sums.address};
  launch_usual(stream, rescale, job, arguments);
}

}  // namespace cliffless::gpu::cuda
