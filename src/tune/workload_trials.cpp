#include <cstdlib>
#include <list>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "measure/timing.hpp"
#include "measure/workload.hpp"
#include "tune/trials.hpp"

namespace cliffless {
namespace {

/// The same kind of problem with odd sizes of at most about `most`, and no gaps.
Problem awkward(Problem p, Index most) {
  const auto odd = [](Index size, Index limit) { return size == 1 ? 1 : lesser(size, limit) | 1; };
  p.m = odd(p.m, most);
  p.n = odd(p.n, 2 * most);
  p.k = is_quantized(p.b.dtype) ? round_up(lesser(p.k, 8 * most), block_size(p.b.dtype))
                                : odd(p.k, 8 * most);
  p.batch = p.batch.empty() ? Dims{} : Dims{3};
  const auto lay_out = [&](Operand& x, Index rows, Index cols) {
    const bool by_columns =
        is_quantized(x.dtype) || std::abs(x.row_stride) < std::abs(x.col_stride);
    x = {x.dtype, by_columns ? 1 : cols, by_columns ? rows : 1, {}, x.conjugate};
    if (!p.batch.empty() && (p.op != Op::linear || &x != &p.b)) x.batch_strides[0] = rows * cols;
  };
  lay_out(p.a, p.m, is_product(p.op) ? p.k : p.n);
  lay_out(p.c, p.m, p.n);
  if (!is_product(p.op)) return p;
  lay_out(p.b, p.k, p.n);
  simplify(p);
  return p;
}

class WorkloadTrials final : public Trials {
 public:
  WorkloadTrials(const Problem& problem, bool cold) {
    workloads_.emplace_back(problem, cold);
    for (const Index most : {13, 67}) workloads_.emplace_back(awkward(problem, most), false);
  }

  void check(const Plan& plan, double /*patience*/) override {
    for (Workload& workload : workloads_) {
      const Problem& problem = workload.problem();
      const std::optional<Plan> fitted =
          &workload == &workloads_.front()
              ? plan
              : fitted_plan(plan, workloads_.front().problem(), problem);
      if (!fitted) continue;
      if (const auto error = workload.check([&] { workload.run_plan(*fitted); },
                                            shortcuts_of(workload.problem(), *fitted), 1 << 15))
        throw std::runtime_error(concat("wrong for ", to_string(problem), ": ", *error));
    }
  }

  double time(const Plan& plan, double /*patience*/) override {
    return sample([&] { workloads_.front().run_plan(plan); });
  }

  double now() override { return clock_seconds(); }

 private:
  std::list<Workload> workloads_;
};

}  // namespace

std::unique_ptr<Trials> workload_trials(const Problem& problem, bool cold) {
  return std::make_unique<WorkloadTrials>(problem, cold);
}

}  // namespace cliffless
