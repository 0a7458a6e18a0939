// Simulates products on more cores than the machine has. The planner and the scheduler are the
// library's own, but a tile advances its thread's clock by the cost model's cycles instead of being
// computed. It exits 1 if a case has under 85% of its ideal share. docs/performance.md has the
// method.
//
//   cliffless_simulate_threads [PROBLEM]...
#include <algorithm>
#include <cstdio>
#include <deque>
#include <limits>
#include <semaphore>
#include <thread>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/dense/costs.hpp"
#include "cpu/dense/dense_kernel.hpp"
#include "cpu/dense/schedule.hpp"
#include "plan/planner.hpp"
#include "platform/buffer.hpp"

namespace cliffless::cpu {
namespace {

/// Runs one thread at a time: always the one whose clock is furthest behind.
class SimulatedCores final : public Executor {
 public:
  int threads() const override { return kMaxThreads; }
  double now() const { return now_; }

  void parallel_for(Index count, int threads, Task task, void* state) override {
    Index next = 0;
    cores_ = std::deque<Core>(lesser(count, threads));
    const double start = now_;
    double end = now_;
    {
      std::vector<std::jthread> running;
      for (Core& core : cores_) {
        core.clock = start;
        running.emplace_back([&] {
          core.turn.acquire();
          while (next < count) task(state, next++);
          end = std::max(end, core.clock);
          core.clock = kNever;
          hand_over();
        });
      }
      hand_over();
    }
    now_ = end;
  }

  void spend(double cycles) {
    if (current_ == nullptr) {
      now_ += cycles;
      return;
    }
    Core& own = *current_;
    own.clock += cycles;
    hand_over();
    own.turn.acquire();
  }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  struct Core {
    double clock = 0;
    std::binary_semaphore turn{0};
  };

  void hand_over() {
    Core& behind = *std::ranges::min_element(cores_, {}, &Core::clock);
    current_ = behind.clock < kNever ? &behind : nullptr;
    if (current_ != nullptr) behind.turn.release();
  }

  std::deque<Core> cores_;
  Core* current_ = nullptr;
  double now_ = 0;
};

/// What the stand-ins for a family and a target charge their time to.
struct Simulation {
  SimulatedCores cores;
  const Family* family;
  Product whole;
};
Simulation* running = nullptr;

template <class T>
void charge_tile(const Product& part, const Blocking& blocking, const Epilogue<T>& /*sums*/,
                 const TaskState& /*task*/) {
  running->cores.spend(running->family->cost(running->whole, part, blocking) +
                       cpu_model().cost.task);
}

template <class T>
void charge_adding(const T* /*sums*/, Index /*stride*/, Index /*chunk_stride*/, Index chunks,
                   Index rows, Index cols, const Epilogue<T>& /*c*/) {
  running->cores.spend(adding_cost(cpu_model(), chunks, rows * cols * Index{sizeof(T)}));
}

double simulated_cycles(const ProductProblem& problem, const Plan& plan) {
  const auto& kernel = dynamic_cast<const DenseKernel&>(*plan.kernel);
  Family family = kernel.driver();
  family.compute_f32 = charge_tile<float>;
  family.compute_f64 = charge_tile<double>;
  family.scratch = [](const Product&, const Blocking&) { return Index{0}; };
  Target target = best_target();
  target.f32.add_chunks = charge_adding<float>;
  target.f64.add_chunks = charge_adding<double>;

  const Blocking blocking = kernel.blocking_of(plan);
  const Buffer c(bytes_of(problem.c.dtype, problem.elements()));
  const ProductArguments arguments{.c = c.data()};
  Simulation simulation{{},
                        &kernel.driver(),
                        orient(cpu_model(), target, *kernel.micro_kernel(problem), problem,
                               arguments, blocking.swap != 0)};
  running = &simulation;
  run_tasks(family, simulation.whole, problem, blocking, arguments, {&simulation.cores},
            plan.threads);
  running = nullptr;
  return simulation.cores.now();
}

std::vector<std::string> usual_words() {
  std::vector<std::string> words;
  for (const char* rows : {"1", "512"}) {
    for (const char* type : {"bf16", "q4_0"}) {
      for (const char* weights : {"4096x4096", "11008x4096", "4096x11008", "32000x4096"})
        words.push_back(
            concat("linear:", type, ':', rows, 'x', weights, type[0] == 'q' ? ":relaxed" : ""));
    }
  }
  for (const int side : {1024, 2048, 4096, 8192}) words.push_back(concat("matmul:f32:", side));
  return words;
}

}  // namespace
}  // namespace cliffless::cpu

int main(int argc, char** argv) try {
  using namespace cliffless;
  constexpr double kNeeded = 0.85;
  bool missed = false;
  for (const std::string& word :
       argc > 1 ? std::vector<std::string>(argv + 1, argv + argc) : cpu::usual_words()) {
    const auto problem = parse_problem(word).as<ProductProblem>();
    const double alone = cpu::simulated_cycles(problem, modelled_plan(problem, 1));
    for (const int cores : {16, 64, 192}) {
      const Plan plan = modelled_plan(problem, cores);
      const double share = alone / cores / cpu::simulated_cycles(problem, plan);
      missed |= share < kNeeded;
      std::printf("%-36s %3d cores %4.0f%% %-6s %s\n", word.c_str(), cores, 100 * share,
                  share < kNeeded ? "MISSED" : "met", to_string(plan).c_str());
    }
  }
  return missed ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
