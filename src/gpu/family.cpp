#include "gpu/family.hpp"

#include <cmath>

#include "core/text.hpp"
#include "gpu/launch.hpp"

namespace cliffless::gpu {
namespace {

std::span<const Index> choices_of(const Knob& knob) {
  return {knob.choices.begin(), std::ranges::max_element(knob.choices) + 1};
}

Operand transposed(Operand x) {
  std::swap(x.row_stride, x.col_stride);
  return x;
}

bool needs_f64(const Problem& problem) { return part_of(problem.compute_type()) == DType::f64; }

}  // namespace

Job::Job(const DeviceInfo& on, const Problem& problem, bool swap)
    : device(on),
      p(problem),
      swapped(swap),
      parts(is_complex(problem.c.dtype) ? 2 : 1),
      real_bytes(needs_f64(problem) ? 8 : 4) {
  if (p.packed) {
    p.b.row_stride = 1;
    p.b.col_stride = p.k;
  }
  if (!swapped) return;
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  for (Operand* x : {&p.a, &p.b, &p.c}) *x = transposed(*x);
}

Index Job::lanes() const {
  return greater(halved_to(16, (device.is_cpu ? device.vector_bytes : 16) / real_bytes), parts);
}

double Job::access(DType dtype, Index stride, Index w) const {
  const double whole = (device.is_cpu ? 1 : 2) + (size_of(part_of(dtype)) < real_bytes ? 0.5 : 0);
  return stride == 1 ? whole : whole + (device.is_cpu ? 10 + 1.5 * static_cast<double>(w) : 24);
}

DeviceKernel::DeviceKernel(const DeviceInfo& device, const Family& family)
    : Kernel(name_of(device.id.kind), family.name), device_(device), family_(family) {
  for (const Knob& knob : family.knobs) {
    const std::span<const Index> choices = choices_of(knob);
    parameters_.push_back({knob.name, choices.front(), choices.back()});
    std::string& rule = rules_.emplace_back(concat(knob.name, " must be one of ", choices[0]));
    for (const Index choice : choices.subspan(1)) rule += concat(", ", choice);
  }
}

Job DeviceKernel::job_of(const Problem& problem) const {
  const Job plain(device_, problem, false);
  if (!is_product(problem.op) || plain.quantized()) return plain;
  const Job turned(device_, problem, true);
  return usual_cycles(turned) < 0.98 * usual_cycles(plain) ? turned : plain;
}

double DeviceKernel::usual_cycles(const Job& job) const {
  const Values values = family_.usual(job);
  const Shape shape = family_.shape(job, values);
  const auto groups = static_cast<double>(groups_of(job.p, shape));
  const auto units = static_cast<double>(device_.units);
  const auto w = static_cast<double>(values[0]);
  if (device_.is_cpu) {
    const double vectors = std::max(w / static_cast<double>(job.lanes()), 1.0);
    return std::ceil(groups / units) *
           (static_cast<double>(shape.threads) * shape.steps * vectors + 300);
  }
  // A multiprocessor runs about 64 lanes a cycle, in bundles of 32 or so, and one thread alone
  // waits several cycles for each instruction.
  const double instructions = 2 * w * shape.steps;
  return instructions *
         std::max(groups * static_cast<double>(round_up(shape.threads, 32)) / (64 * units), 4.0);
}

const char* DeviceKernel::unsupported(const Problem& problem) const {
  if (needs_f64(problem) && !device_.has_f64) return "the device has no f64";
  return family_.unsupported != nullptr ? family_.unsupported({device_, problem, false}) : nullptr;
}

void DeviceKernel::candidates(const Problem& problem, int /*threads*/,
                              FunctionRef<void(const Plan&)> offer) const {
  const Plan usual{this, 1, family_.usual(job_of(problem))};
  offer(usual);
  for (std::size_t i = 0; i < family_.knobs.size(); ++i) {
    Plan plan = usual;
    for (const Index choice : choices_of(family_.knobs[i])) {
      plan.values[i] = choice;
      if (plan != usual) offer(plan);
    }
  }
}

const char* DeviceKernel::refusal(const Problem& problem, const Plan& plan) const {
  for (std::size_t i = 0; i < family_.knobs.size(); ++i) {
    if (std::ranges::count(choices_of(family_.knobs[i]), plan.values[i]) == 0)
      return rules_[i].c_str();
  }
  const Job job = job_of(problem);
  if (plan.values[0] < job.parts) return "a vector must hold a complex number";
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
  for (std::size_t i = 0; i < family_.knobs.size(); ++i) {
    distance += std::abs(std::log2((static_cast<double>(plan.values[i]) + 0.1) /
                                   (static_cast<double>(usual[i]) + 0.1)));
  }
  return usual_cycles(job) * (1 + 0.05 * distance);
}

void DeviceKernel::run(const Problem& problem, const Plan& plan, const Arguments& arguments,
                       const Context& context) const {
  launch(*context.stream, family_, job_of(problem), plan.values, arguments);
}

void refuse_on(const DeviceInfo& device, const Problem& problem) {
  if (needs_f64(problem) && !device.has_f64)
    refuse(device.title(), " has no f64; convert the operands to f32, or use the CPU");
  refuse("no kernel fits within the limits of ", device.title());
}

}  // namespace cliffless::gpu
