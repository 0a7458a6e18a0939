#include "gpu/family.hpp"

#include <cmath>

#include "core/text.hpp"
#include "gpu/families.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu {
namespace {

/// What one of CUDA's multiprocessors can fetch in a cycle.
constexpr double kUnitBytes = 48;

bool needs_f64(const auto& problem) { return part_of(problem.accumulator_type()) == DType::f64; }

ProductProblem operands_of(const TensorProblem& tensors) {
  return {.accuracy = tensors.accuracy,
          .device = tensors.device,
          .m = tensors.m,
          .n = tensors.n,
          .k = 1,
          .batch = tensors.batch,
          .a = tensors.x,
          .b = {},
          .c = tensors.y};
}

ProductArguments operands_of(const TensorArguments& tensors) {
  return {
      .a = tensors.x, .c = tensors.y, .offsets = {.a = tensors.x_offset, .c = tensors.y_offset}};
}

ProductProblem operands_of(const AttentionProblem& given) {
  ProductProblem p{.accuracy = given.accuracy,
                   .device = given.device,
                   .m = given.rows(),
                   .n = given.value_depth,
                   .k = given.depth,
                   .batch = given.batch,
                   .a = given.q,
                   .b = given.k,
                   .c = given.y};
  for (Operand* x : {&p.a, &p.c}) x->batch_strides[p.batch.size()] *= given.heads_a_group();
  p.batch.push_back(given.groups);
  return p;
}

/// As it stands, and not turned round.
struct PlainJob {
  const DeviceInfo& device;

  Job operator()(const ProductProblem& p) const { return {device, p, false}; }
  Job operator()(const auto& p) const { return {device, p}; }
};

}  // namespace

Operand transposed(Operand x) {
  std::swap(x.row_stride, x.col_stride);
  return x;
}

bool has_rows_in_runs(const Operand& x, Index rows, Index run) {
  return x.col_stride == 1 && (rows == 1 || x.row_stride % run == 0) &&
         std::ranges::all_of(x.batch_strides, [&](Index stride) { return stride % run == 0; });
}

Job::Job(const DeviceInfo& on, const ProductProblem& problem, bool swap)
    : JobFields{problem, swap, is_complex(problem.c.dtype) ? 2 : 1, needs_f64(problem) ? 8 : 4},
      device(on) {
  if (p.packed) {
    p.b.row_stride = 1;
    p.b.col_stride = p.k;
  }
  if (!swapped) return;
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  for (Operand* x : {&p.a, &p.b, &p.c}) *x = transposed(*x);
}

Job::Job(const DeviceInfo& on, const ConvertProblem& problem)
    : Job(on, operands_of(problem), false) {
  pass = {.converts = true, .in_place = problem.in_place, .saturate = problem.saturate};
}

Job::Job(const DeviceInfo& on, const SoftmaxProblem& problem)
    : Job(on, operands_of(problem), false) {
  pass = {.in_place = problem.in_place, .log = problem.log};
}

Job::Job(const DeviceInfo& on, const AttentionProblem& problem)
    : Job(on, operands_of(problem), false) {
  attention = &problem;
}

Index Job::lanes() const {
  return greater(halved_to(16, (device.is_cpu ? device.vector_bytes : 16) / real_bytes), parts);
}

Index Job::lanes_along(const Operand& x, Index rows) const {
  const bool narrow = real_bytes == 4 && parts == 1 && size_of(x.dtype) == 2;
  return device.is_cuda() && narrow && has_rows_in_runs(x, rows, 8) ? 8 : lanes();
}

double Job::access(DType dtype, Index stride, Index w) const {
  const double whole = (device.is_cpu ? 1 : 2) + (size_of(part_of(dtype)) < real_bytes ? 0.5 : 0);
  if (stride == 1) return whole;
  // CUDA's first cache takes a cycle for each line that a warp touches.
  return whole + (device.is_cpu      ? 10 + 1.5 * static_cast<double>(w)
                  : device.is_cuda() ? steps_of(device.f32_lanes)
                                     : 24);
}

double memory_cycles(const Job& job, double busy) {
  const ProductProblem& p = job.p;
  const double rate = std::min(job.device.cuda.bytes_per_cycle, kUnitBytes * busy);
  if (job.attention != nullptr) return steps_of(job.attention->traffic().total()) / rate;
  const Index inputs = !job.pass ? bytes_of(p.a.dtype, p.m * p.k) + bytes_of(p.b.dtype, p.n * p.k)
                                 : bytes_of(p.a.dtype, p.m * p.n);
  return steps_of(p.batch_count()) * steps_of(inputs + bytes_of(p.c.dtype, p.m * p.n)) / rate;
}

double usual_cycles(const Family& family, const Job& job) {
  const DeviceInfo& device = job.device;
  const Values values = family.usual(job);
  const Shape shape = family.shape(job, values);
  if (family.run != nullptr) return shape.cycles;
  const auto groups = static_cast<double>(groups_of(job.p, shape));
  const auto units = static_cast<double>(device.units);
  const auto w = static_cast<double>(values[0]);
  if (device.is_cpu) {
    const double vectors = std::max(w / static_cast<double>(job.lanes()), 1.0);
    return std::ceil(groups / units) *
           (static_cast<double>(shape.threads) * shape.steps * vectors + 300);
  }
  // Threads run in bundles of 32 or so, and one alone waits several cycles for each instruction.
  const double lanes = steps_of(job.real_bytes == 8 ? device.f64_lanes : device.f32_lanes);
  const double instructions = 2 * w * shape.steps;
  const double arithmetic =
      instructions *
      std::max(groups * steps_of(round_up(shape.threads, 32)) / (lanes * units), 4.0);
  if (!device.is_cuda()) return arithmetic;
  // Each group fetches its own rows and columns from the second cache.
  const ProductProblem& p = job.p;
  const double busy = std::min(groups, units);
  const Index fetched = job.attention != nullptr
                            ? bytes_of(p.b.dtype, job.attention->keys * (p.k + p.n)) / shape.splits
                            : bytes_of(p.a.dtype, lesser(shape.tile_m, p.m) * p.k) +
                                  bytes_of(p.b.dtype, lesser(shape.tile_n, p.n) * p.k);
  const double cache = groups * steps_of(fetched) / (kUnitBytes * busy);
  return std::hypot(arithmetic, std::max(cache, memory_cycles(job, busy))) + kLaunchCycles;
}

Job job_for(const Family& family, const DeviceInfo& device, const Problem& problem) {
  const Job plain = problem.visit(PlainJob{device});
  if (plain.pass || plain.quantized() || plain.p.gathers || plain.attention != nullptr ||
      family.run != nullptr)
    return plain;
  const Job turned(device, problem.as<ProductProblem>(), true);
  return usual_cycles(family, turned) < 0.98 * usual_cycles(family, plain) ? turned : plain;
}

DeviceKernel::DeviceKernel(const DeviceInfo& device, const Family& family)
    : Kernel(name_of(device.id.kind), family.name), device_(device), family_(family) {
  for (const Parameter& parameter : family.parameters) {
    const std::span<const Index> choices = parameter.choices();
    std::string& rule = rules_.emplace_back(concat(parameter.name, " must be one of ", choices[0]));
    for (const Index choice : choices.subspan(1)) rule += concat(", ", choice);
  }
}

const char* DeviceKernel::unsupported(const Problem& problem) const {
  if (needs_f64(problem) && !device_.has_f64) return "the device has no f64";
  if (family_.run != nullptr && problem.is<ProductProblem>() &&
      problem.as<ProductProblem>().gathers)
    return "it cannot choose among experts";
  return family_.unsupported != nullptr ? family_.unsupported(problem.visit(PlainJob{device_}))
                                        : nullptr;
}

void DeviceKernel::candidates(const Problem& problem, int /*threads*/,
                              FunctionRef<void(const Plan&)> offer) const {
  const Plan usual{this, 1, family_.usual(job_of(problem))};
  offer(usual);
  for (std::size_t i = 0; i < family_.parameters.size(); ++i) {
    Plan plan = usual;
    for (const Index choice : family_.parameters[i].choices()) {
      plan.values[i] = choice;
      if (plan != usual) offer(plan);
    }
  }
}

const char* DeviceKernel::refusal(const Problem& problem, const Plan& plan) const {
  for (std::size_t i = 0; i < family_.parameters.size(); ++i) {
    if (std::ranges::count(family_.parameters[i].choices(), plan.values[i]) == 0)
      return rules_[i].c_str();
  }
  const Job job = job_of(problem);
  if (family_.run == nullptr && plan.values[0] < job.parts)
    return "a vector must hold a complex number";
  const Shape shape = family_.shape(job, plan.values);
  return shape.refusal != nullptr                  ? shape.refusal
         : shape.threads > device_.group_threads   ? "the device's groups have too few threads"
         : shape.local_bytes > device_.local_bytes ? "the device has too little local memory"
                                                   : nullptr;
}

double DeviceKernel::cost(const Problem& problem, const Plan& plan) const {
  const Job job = job_of(problem);
  const Values usual = family_.usual(job);
  double distance = 0;
  for (std::size_t i = 0; i < family_.parameters.size(); ++i) {
    distance += std::abs(std::log2((static_cast<double>(plan.values[i]) + 0.1) /
                                   (static_cast<double>(usual[i]) + 0.1)));
  }
  return usual_cycles(family_, job) * (1 + 0.05 * distance);
}

std::string DeviceKernel::caveat(const Problem& problem, const Plan& plan) const {
  return family_.caveat != nullptr ? family_.caveat(job_of(problem), plan.values) : "";
}

void DeviceKernel::run(const Problem& problem, const Plan& plan, const Arguments& arguments,
                       const Context& context) const {
  Job job = job_of(problem);
  if (const auto* given = std::get_if<AttentionArguments>(&arguments))
    return attend(*context.stream, family_, job, plan.values, *given);
  if (!job.pass)
    return launch(*context.stream, family_, job, plan.values,
                  std::get<ProductArguments>(arguments));
  const auto* softmax = std::get_if<SoftmaxArguments>(&arguments);
  job.pass->zero_masked_rows = softmax != nullptr && softmax->zero_masked_rows;
  launch(*context.stream, family_, job, plan.values,
         operands_of(softmax != nullptr ? *softmax : std::get<TensorArguments>(arguments)));
}

void refuse_on(const DeviceInfo& device, const Problem& problem) {
  if (needs_f64(problem) && !device.has_f64)
    refuse(device.title(), " has no f64; convert the operands to f32, or use the CPU");
  refuse("no kernel fits within the limits of ", device.title());
}

}  // namespace cliffless::gpu
