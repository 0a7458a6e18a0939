#include "gpu/launch.hpp"

#include "core/text.hpp"

namespace cliffless::gpu {
namespace {

static_assert(sizeof(long) == 8 && std::size(Call{}.batch) == kMaxBatchRank);

/// Each mix of types that is built in makes a program, which takes a second to compile. The rarer
/// mixes share one that looks at the types as it runs.
bool has_common_types(const Job& job) {
  const ProductProblem& p = job.p;
  const DType sums = p.accumulator_type();
  if (job.pass) return job.pass->converts || p.c.dtype == p.a.dtype;
  if (job.attention != nullptr) return true;
  if (is_quantized(p.b.dtype)) return p.a.dtype == p.c.dtype || p.gathers;
  if (p.c.dtype != DType::f32) return p.a.dtype == p.c.dtype && p.b.dtype == p.c.dtype;
  return sums == DType::f32 && (p.a.dtype == p.b.dtype || p.a.dtype == sums || p.b.dtype == sums);
}

Tensor tensor_of(const Operand& x, Index offset) {
  Tensor tensor{offset, x.row_stride, x.col_stride, {}, static_cast<long>(x.dtype), x.conjugate};
  std::ranges::copy(x.batch_strides, tensor.batch);
  return tensor;
}

Launch launch_of(const Job& job, const Shape& shape, const ProductArguments& arguments) {
  const ProductProblem& p = job.p;
  Launch launch{{arguments.a, arguments.b, arguments.c, arguments.c}, {}, groups_of(p, shape)};
  Call& call = launch.call;
  call.a = tensor_of(p.a, job.swapped ? arguments.offsets.b : arguments.offsets.a);
  call.b = tensor_of(p.b, job.swapped ? arguments.offsets.a : arguments.offsets.b);
  if (job.swapped) std::swap(launch.memory[0], launch.memory[1]);
  call.c = call.addend = tensor_of(p.c, arguments.offsets.c);
  call.m = p.m;
  call.n = p.n;
  call.k = p.k;
  std::ranges::copy(p.batch, call.batch);
  call.batch_rank = p.batch.size();
  call.tile_m = shape.tile_m;
  call.tile_n = shape.tile_n;
  call.tiles_m = ceil_div(p.m, shape.tile_m);
  call.tiles_n = ceil_div(p.n, shape.tile_n);
  call.splits = shape.splits;

  // Adding 0 turns -0 into 0, which the kernels know by its bits.
  const auto bits = [&](double value) { return bits_of(value + 0.0, job.real_bytes); };
  call.alpha[0] = bits(arguments.alpha * arguments.complex_alpha.re);
  call.alpha[1] = bits(arguments.complex_alpha.im);
  call.beta[0] = bits(arguments.bias != nullptr ? 1 : arguments.beta);
  call.beta[1] = bits(arguments.beta_imag);
  if (arguments.bias != nullptr) {
    Operand bias{arguments.bias_type};
    (job.swapped ? bias.row_stride : bias.col_stride) = arguments.bias_stride;
    call.addend = tensor_of(bias, arguments.offsets.bias);
    launch.memory[3] = arguments.bias;
  }
  call.limit = job.pass && job.pass->saturate ? bits(largest_of(p.c.dtype)) : 0;
  call.zero_masked_rows = job.pass && job.pass->zero_masked_rows ? 1 : 0;
  for (std::size_t i = 0; i < job.more.size(); ++i) {
    call.more[i] = tensor_of(job.more[i].x, job.more[i].offset);
    launch.memory[4 + i] = job.more[i].memory;
  }
  launch.memory[7] = job.workspace;
  std::ranges::copy(job.own, call.own);
  return launch;
}

/// Bit 0 for A and bit 1 for B, if it has 16 bits, and long lines that CUDA cannot read 16 bytes at
/// a time.
Index askew_inputs(const Job& job) {
  const auto is_askew = [](const Operand& x, Index rows, Index cols, bool aligned) {
    if (size_of(x.dtype) != 2) return false;
    if (x.col_stride == 1 && cols >= 32) return !(aligned && has_rows_in_runs(x, rows, 8));
    return x.row_stride == 1 && rows >= 32 &&
           !(aligned && has_rows_in_runs(transposed(x), cols, 8));
  };
  const ProductProblem& p = job.p;
  if (!job.device.is_cuda() || job.pass || job.attention != nullptr) return 0;
  return (is_askew(p.a, p.m, p.k, job.a_aligned) ? 1 : 0) +
         (is_askew(p.b, p.k, p.n, job.b_aligned) ? 2 : 0);
}

Program program_of(const Family& family, const Job& job, const Values& values) {
  const ProductProblem& p = job.p;
  const bool common = has_common_types(job);
  const auto type = [](const Operand& x, bool fixed) {
    return fixed ? static_cast<Index>(x.dtype) : -1;
  };
  Program program{family.name,
                  family.text,
                  {{{"IS_CPU", job.device.is_cpu},
                    {"WIDE", job.real_bytes == 8},
                    {"PARTS", job.parts},
                    {"TYPE_A", type(p.a, common)},
                    {"TYPE_B", type(p.b, common || job.quantized())},
                    {"TYPE_C", type(p.c, common)},
                    {"PACKED", p.packed && job.quantized()},
                    {"GATHERS", p.gathers},
                    {"ASKEW", askew_inputs(job)}}},
                  family.shape(job, values).threads};
  for (std::size_t i = 0; i < family.parameters.size(); ++i) {
    const Parameter& parameter = family.parameters[i];
    if (parameter.macro != "-")
      program.set(parameter.macro.empty() ? parameter.name : parameter.macro, values[i]);
  }
  if (family.add_settings != nullptr) family.add_settings(job, program);
  return program;
}

/// Narrowing in place goes in waves, each writing only where the ones before have read. The first
/// is one vector, which is read before it is written.
void launch_in_waves(Stream& stream, const Family& family, const Program& program, Job job,
                     const Values& values, const ProductArguments& arguments) {
  const Index count = job.p.n;
  const Index from = size_of(job.p.a.dtype);
  const Index to = size_of(job.p.c.dtype);
  for (Index first = 0, end = values[0]; first < count; first = end, end *= from / to) {
    job.p.n = lesser(end, count) - first;
    ProductArguments wave = arguments;
    wave.offsets.a += first * from;
    wave.offsets.c += first * to;
    stream.launch(program, launch_of(job, family.shape(job, values), wave));
  }
}

}  // namespace

void launch_exactly(Stream& stream, const Family& family, Job job, const Values& values,
                    const ProductArguments& arguments) {
  job.a_aligned = address_of(arguments.a, arguments.offsets.a) % 16 == 0;
  job.b_aligned = address_of(arguments.b, arguments.offsets.b) % 16 == 0;
  if (job.swapped) std::swap(job.a_aligned, job.b_aligned);
  if (job.p.gathers) {
    job.b_aligned &= arguments.experts->bytes % 16 == 0;
    choose_experts(job, *arguments.experts);
  }
  const Program program = program_of(family, job, values);
  if (job.pass && job.pass->in_place && size_of(job.p.c.dtype) < size_of(job.p.a.dtype))
    return launch_in_waves(stream, family, program, job, values, arguments);
  stream.launch(program, launch_of(job, family.shape(job, values), arguments));
}

void choose_experts(Job& job, const ExpertChoice& experts) {
  const View& ids = experts.ids;
  job.more[0] = {ids.data, ids.offset, {ids.dtype, ids.strides[0], ids.strides[1]}};
  job.own[0] = ids.shape[1];
  job.own[1] = experts.count;
  job.own[2] = experts.bytes;
}

Index batch_offset(const ProductProblem& p, const Operand& x, Index index) {
  Index elements = 0;
  for (int axis = p.batch.size() - 1; axis >= 0; index /= p.batch[axis--])
    elements += index % p.batch[axis] * x.batch_strides[axis];
  return bytes_of(x.dtype, elements);
}

Index bits_of(double value, Index real_bytes) {
  return real_bytes == 8 ? std::bit_cast<Index>(value)
                         : std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

void launch(Stream& stream, const Family& family, const Job& job, const Values& values,
            const ProductArguments& arguments) {
  if (family.run != nullptr) return family.run(stream, job, values, arguments);
  with_fitting_plan(stream, family, job, values, [&](const Job& fitted, const Values& plan) {
    launch_exactly(stream, family, fitted, plan, arguments);
  });
}

void with_fitting_plan(Stream& stream, const Family& family, const Job& job, const Values& values,
                       FunctionRef<void(const Job&, const Values&)> run) {
  try {
    run(job, values);
  } catch (const GroupTooLarge& error) {
    DeviceInfo smaller = job.device;
    smaller.group_threads = error.most;
    const Job again(smaller, job);
    if (family.usual == nullptr || error.most < 1 || error.most >= job.device.group_threads) throw;
    const Values usual = family.usual(again);
    const Shape shape = family.shape(again, usual);
    if (shape.refusal != nullptr || shape.threads > error.most) throw;
    stream.fallback = concat("ran in groups of ", shape.threads, ": ", error.what());
    with_fitting_plan(stream, family, again, usual, run);
  }
}

}  // namespace cliffless::gpu
