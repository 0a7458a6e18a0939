#include "measure/limits.hpp"

#include "core/dtype.hpp"
#include "cpu/targets.hpp"
#include "gpu/probes.hpp"
#include "measure/memory_probe.hpp"
#include "measure/statistics.hpp"
#include "measure/timing.hpp"
#include "plan/planner.hpp"
#include "platform/parallel.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

/// A thread's least working set. Any smaller one is in L1 too, and its probe would time the calls.
constexpr Index kLeastShare = 16 << 10;

LimitProbe instruction_probe(double flops, const cpu::MicroKernel& kernel, int threads) {
  const char* name = kernel.role == cpu::MicroKernel::Role::int8     ? "int8 dot"
                     : kernel.role == cpu::MicroKernel::Role::matrix ? "AMX"
                     : kernel.a_type == DType::bf16                  ? "bf16 dot"
                                                                     : "FMA";
  return {name, [flops, instruction = kernel.instruction, threads] {
            constexpr Index kCount = 480'000;
            const Index tasks = Index{8} * threads;
            const double seconds = sample([&] {
              parallel_for({}, tasks, threads, [&](Index) { instruction.probe(kCount, 0.5F); });
            });
            return seconds * flops /
                   static_cast<double>(2 * kCount * tasks * instruction.multiplies);
          }};
}

LimitProbe device_probe(std::string_view name, double work,
                        std::shared_ptr<const gpu::Probe> probe) {
  // The first launch compiles it.
  probe->run();
  return {name, [work, probe = std::move(probe)] {
            return sample([&] { probe->run(); }) * work / probe->work();
          }};
}

/// A mix is a copy unless seven eighths of its bytes go one way.
std::string_view name_of(const Traffic& traffic) {
  const Index eighth = traffic.total() / 8;
  return traffic.written <= eighth                     ? "read"
         : traffic.total() - traffic.written <= eighth ? "write"
                                                       : "copy";
}

double best_of(const LimitProbe& probe) {
  const double end = clock_seconds() + 0.1;
  double best = probe.seconds();
  for (int runs = 1; runs < 3 || clock_seconds() < end; ++runs)
    best = std::min(best, probe.seconds());
  return best;
}

int on_cores(int threads) { return std::min(threads, settings().cores); }

}  // namespace

void LimitGauge::measure_beside(double seconds) {
  for (std::size_t i = 0; i < probes_.size(); ++i)
    fractions_[i].push_back(probes_[i].seconds() / seconds);
}

Limit LimitGauge::binding() const {
  Limit binding;
  for (std::size_t i = 0; i < probes_.size(); ++i) {
    if (const double fraction = median(fractions_[i]); fraction > binding.fraction)
      binding = {probes_[i].name, fraction};
  }
  return binding;
}

LimitProbe Limits::fma_probe(double flops, DType accumulator, int threads) const {
  if (device_.kind == Device::Kind::cpu)
    return instruction_probe(flops, cpu::best_target().gemm(accumulator), threads);
  return device_probe("FMA", flops,
                      std::make_shared<gpu::Probe>(
                          gpu::Probe::of_arithmetic(device_, size_of(part_of(accumulator)))));
}

LimitProbe Limits::memory_probe(const Traffic& traffic, bool in_place, Index working_set,
                                int threads) {
  const auto work = static_cast<double>(traffic.total());
  const Index bytes =
      lesser(greater(working_set, kLeastShare * threads), beyond_cache_bytes(device_));
  if (device_.kind != Device::Kind::cpu) {
    const std::pair key{bytes, name_of(traffic) != "read"};
    if (key != device_probe_key_) {
      device_probe_ =
          std::make_shared<gpu::Probe>(gpu::Probe::of_memory(device_, bytes, key.second));
      device_probe_key_ = key;
    }
    return device_probe(key.second ? "copy" : "read", work, device_probe_);
  }
  if (!memory_ || memory_->size() != bytes) memory_ = std::make_shared<ProbeMemory>(bytes, threads);
  return {name_of(traffic), [=, memory = memory_] {
            const auto next = [&] {
              return regions_in(memory->next_window(threads), traffic, in_place);
            };
            return work / memory_rate(next, threads);
          }};
}

std::vector<LimitProbe> Limits::probes(const Problem& problem, Index working_set, int threads,
                                       std::string_view forced,
                                       const std::optional<Regions>& operands) {
  const int cores = on_cores(threads);
  std::vector<LimitProbe> all;
  if (problem.flops() > 0) {
    const cpu::MicroKernel* kernel =
        problem.on_device() ? nullptr
                            : choose_plan(problem, threads, forced).kernel->micro_kernel(problem);
    all.push_back(kernel != nullptr
                      ? instruction_probe(problem.flops(), *kernel, cores)
                      : fma_probe(problem.flops(), problem.accumulator_type(), cores));
  }
  const Traffic traffic = problem.traffic();
  if (operands && operands->traffic().total() >= kLeastShare * cores) {
    all.push_back({name_of(traffic), [traffic, regions = *operands, cores] {
                     return static_cast<double>(traffic.total()) /
                            memory_rate([&] { return regions; }, cores);
                   }});
  } else {
    all.push_back(memory_probe(traffic, problem.views().in_place, working_set, cores));
  }
  return all;
}

double Limits::seconds(const Problem& problem, Index working_set, int threads,
                       std::string_view forced) {
  double slowest = 0;
  for (const LimitProbe& probe : probes(problem, working_set, threads, forced))
    slowest = std::max(slowest, best_of(probe));
  return slowest;
}

double Limits::flops(DType accumulator, int threads) const {
  return 1 / best_of(fma_probe(1, accumulator, on_cores(threads)));
}

double Limits::bandwidth(Index working_set, int threads) {
  return 1 / best_of(memory_probe({{1, 0}, 0}, false, working_set, on_cores(threads)));
}

}  // namespace cliffless
