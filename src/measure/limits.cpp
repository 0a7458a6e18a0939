#include "measure/limits.hpp"

#include <bit>
#include <cstring>

#include "core/dtype.hpp"
#include "cpu/targets.hpp"
#include "gpu/probes.hpp"
#include "measure/timing.hpp"
#include "plan/planner.hpp"
#include "platform/buffer.hpp"
#include "platform/cpu_info.hpp"
#include "platform/parallel.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

constexpr double kBudget = 0.1;

double measure_rate(const cpu::Instruction& instruction, int threads) {
  constexpr Index kCount = 2'400'000;
  const Index tasks = Index{2} * threads;
  const Timing timing = time_calls(kBudget, [&] {
    parallel_for({}, tasks, threads, [&](Index) { instruction.probe(kCount, 0.5F); });
  });
  return static_cast<double>(kCount * tasks) / timing.best;
}

double measure_bandwidth(Index bytes, int threads, bool copies) {
  const Index share = round_up(ceil_div(bytes, threads), 256);
  const Index passes = ceil_div(Index{16} << 20, share);
  const Buffer buffer(share * threads);
  const auto part = [&](Index task) { return buffer.data() + task * share; };
  parallel_for({}, threads, threads, [&](Index task) { std::memset(part(task), 0, share); });
  const Timing timing = time_calls(kBudget, [&] {
    parallel_for({}, threads, threads, [&](Index task) {
      for (Index pass = 0; pass < passes; ++pass) {
        if (copies) {
          std::memcpy(part(task), part(task) + share / 2, share / 2);
          asm volatile("" : : : "memory");
        } else {
          cpu::best_target().probe_read(reinterpret_cast<const float*>(part(task)), share);
        }
      }
    });
  });
  return static_cast<double>(share * threads * passes) / timing.best;
}

/// Units of work a second.
double measure(const gpu::Probe& probe) {
  return probe.work() / time_calls(2 * kBudget, [&] { probe.run(); }).best;
}

Index operand_bytes(const Problem& problem, const Operand& operand, Index rows, Index cols) {
  Index elements = rows * cols;
  for (int axis = 0; axis < problem.batch.size(); ++axis) {
    if (operand.batch_strides[axis] != 0) elements *= problem.batch[axis];
  }
  return bytes_of(operand.dtype, elements);
}

}  // namespace

Index beyond_cache_bytes(Device device) {
  if (device.kind != Device::Kind::cpu) {
    const gpu::DeviceInfo& info = gpu::info_of(device);
    return lesser(greater(4 * info.cache_bytes, Index{256} << 20), info.largest_allocation / 4);
  }
  // Some CPUs have one last-level cache for every eight cores.
  const Index caches = cache_bytes(3) * ceil_div(settings().cores, 8);
  return std::clamp<Index>(4 * caches, Index{256} << 20, Index{2} << 30);
}

double Limits::flops(DType accumulator, int threads) {
  if (device_.kind != Device::Kind::cpu) {
    const Index real_bytes = size_of(part_of(accumulator));
    double& known = flops_[real_bytes];
    if (known == 0) known = measure(gpu::Probe::of_arithmetic(device_, real_bytes));
    return known;
  }
  return flops(cpu::best_target().gemm(accumulator).instruction, threads);
}

double Limits::flops(const cpu::Instruction& instruction, int threads) {
  threads = std::min(threads, settings().cores);
  double& known = rates_[{reinterpret_cast<std::uintptr_t>(instruction.probe), threads}];
  if (known == 0) known = measure_rate(instruction, threads);
  return 2 * known * instruction.multiplies;
}

double Limits::bandwidth(Index working_set, int threads, bool copies) {
  threads = std::min(threads, settings().cores);
  const auto bytes = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(
      std::clamp<Index>(working_set, 16 << 10, beyond_cache_bytes(device_)))));
  double& known = bandwidth_[{bytes, threads, copies}];
  if (known == 0) {
    known = device_.kind == Device::Kind::cpu
                ? measure_bandwidth(bytes, threads, copies)
                : measure(gpu::Probe::of_memory(device_, bytes, copies));
  }
  return known;
}

double Limits::seconds(const Problem& problem, Index working_set, int threads,
                       std::string_view forced) {
  if (!is_product(problem.op))
    return static_cast<double>(least_traffic(problem)) / bandwidth(working_set, threads, true);
  const cpu::MicroKernel* kernel =
      problem.on_device() ? nullptr
                          : choose_plan(problem, threads, forced).kernel->micro_kernel(problem);
  const double arithmetic = kernel != nullptr ? flops(kernel->instruction, threads)
                                              : flops(problem.accumulator_type(), threads);
  return std::max(problem.flops() / arithmetic,
                  static_cast<double>(least_traffic(problem)) / bandwidth(working_set, threads));
}

Index least_traffic(const Problem& p) {
  if (!is_product(p.op)) return operand_bytes(p, p.a, p.m, p.n) + operand_bytes(p, p.c, p.m, p.n);
  return operand_bytes(p, p.a, p.m, p.k) + operand_bytes(p, p.b, p.k, p.n) +
         operand_bytes(p, p.c, p.m, p.n);
}

}  // namespace cliffless
