#include "survey/stopwatches.hpp"

#include <dlfcn.h>

#include <list>

#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/targets.hpp"
#include "measure/timing.hpp"
#include "plan/planner.hpp"
#include "platform/cpu_info.hpp"

namespace cliffless {
namespace {

using Run = std::function<void(Workload&, const Point&)>;

Stopwatch stopwatch_of(const Run& run) {
  return [run](const std::vector<Point>& points, int rounds) {
    // Points that differ only in their threads or their order of shapes share their operands.
    std::list<Workload> made;
    std::vector<Workload*> workloads;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const Point& point = points[i];
      if (i == 0 || points[i - 1].problem != point.problem || points[i - 1].offset != point.offset)
        made.emplace_back(point.problem, point.cold, point.offset);
      workloads.push_back(&made.back());
    }
    std::vector<std::vector<double>> samples(points.size());
    for (int round = 0; round < rounds; ++round) {
      for (std::size_t turn = 0; turn < points.size(); ++turn) {
        const std::size_t i = round % 2 == 0 ? turn : points.size() - 1 - turn;
        const auto call = [&] { run(*workloads[i], points[i]); };
        samples[i].push_back(points[i].shapes
                                 ? sample_shapes(*workloads[i], *points[i].shapes, call)
                                 : sample(call));
      }
    }
    return samples;
  };
}

/// An operand as row-major CBLAS takes it; `leading` is 0 if it cannot.
struct BlasOperand {
  int transposed = 111;
  int leading = 0;

  BlasOperand(const Operand& x, Index rows, Index cols) {
    const bool by_rows = x.col_stride == 1 && (rows == 1 || x.row_stride >= cols);
    if (!by_rows && !(x.row_stride == 1 && (cols == 1 || x.col_stride >= rows))) return;
    const Index stride = by_rows ? greater(x.row_stride, cols) : greater(x.col_stride, rows);
    if (greater(stride, greater(rows, cols)) > INT32_MAX) return;
    transposed = by_rows ? 111 : 112;
    leading = static_cast<int>(stride);
  }
};

template <class T, class Integer>
void call_gemm(void* function, const ProductProblem& p, const ProductArguments& arguments) {
  using Gemm = void (*)(int, int, int, Integer, Integer, Integer, T, const void*, Integer,
                        const void*, Integer, T, void*, Integer);
  constexpr int kRowMajor = 101;
  const BlasOperand a(p.a, p.m, p.k);
  const BlasOperand b(p.b, p.k, p.n);
  reinterpret_cast<Gemm>(function)(kRowMajor, a.transposed, b.transposed, static_cast<int>(p.m),
                                   static_cast<int>(p.n), static_cast<int>(p.k), 1, arguments.a,
                                   a.leading, arguments.b, b.leading, 0, arguments.c,
                                   BlasOperand(p.c, p.m, p.n).leading);
}

/// How a library spells `cblas_sgemm`.
struct Spelling {
  const char* prefix;
  const char* suffix;
  bool has_wide_integers;
};
/// The second is in SciPy's wheels, and the last two in those of NumPy 2 and NumPy 1.
constexpr Spelling kSpellings[] = {
    {"", "", false}, {"scipy_", "", false}, {"scipy_", "64_", true}, {"", "64_", true}};

template <class Integer>
Run run_of(void* sgemm, void* dgemm) {
  return [=](Workload& workload, const Point& point) {
    const bool wide = point.problem.accumulator_type() == DType::f64;
    (wide ? call_gemm<double, Integer>
          : call_gemm<float, Integer>)(wide ? dgemm : sgemm,
                                       workload.problem().as<ProductProblem>(),
                                       std::get<ProductArguments>(workload.take_turn()));
  };
}

/// Null if the library has no such functions.
Run find_gemm(void* library) {
  for (const auto& [prefix, suffix, has_wide_integers] : kSpellings) {
    void* sgemm = dlsym(library, concat(prefix, "cblas_sgemm", suffix).c_str());
    void* dgemm = dlsym(library, concat(prefix, "cblas_dgemm", suffix).c_str());
    if (sgemm != nullptr && dgemm != nullptr)
      return (has_wide_integers ? run_of<std::int64_t> : run_of<int>)(sgemm, dgemm);
  }
  return nullptr;
}

}  // namespace

Machine machine_of(Device device) {
  if (device.kind != Device::Kind::cpu && !gpu::info_of(device).is_cpu)
    return {16, {0, 0, gpu::info_of(device).cache_bytes}};
  return {Index{4} * std::max(cpu::best_target().lanes(), 4),
          {cache_bytes(1), cache_bytes(2), cache_bytes(3)}};
}

double sample_shapes(Workload& workload, const Shapes& shapes, FunctionRef<void()> run) {
  constexpr int kRepeats = 3;
  double seconds = 0;
  // Both orders time one call of each shape, so reading the clock costs them the same.
  for (const Problem& shape : shapes.problems) {
    workload.reshape(shape);
    for (int i = 0; shapes.repeated && i < kRepeats; ++i) run();
    seconds += seconds_of(run);
  }
  return seconds / static_cast<double>(shapes.problems.size());
}

Stopwatch own_stopwatch() {
  return stopwatch_of([](Workload& workload, const Point& point) {
    if (point.planned_as) {
      const Plan plan = cached_plan(*point.planned_as, point.threads, {});
      if (const auto fitted = fitted_plan(plan, *point.planned_as, point.problem))
        return workload.run_plan(*fitted);
    }
    workload.run({workload.problem().accuracy(), point.threads});
  });
}

bool suits_cblas(const Problem& problem) {
  if (!problem.is<ProductProblem>()) return false;
  const auto& p = problem.as<ProductProblem>();
  const BlasOperand c(p.c, p.m, p.n);
  return p.op == ProductOp::matmul && p.batch.empty() && !is_complex(p.c.dtype) &&
         p.a.dtype == p.accumulator_type() && p.b.dtype == p.a.dtype && p.c.dtype == p.a.dtype &&
         BlasOperand(p.a, p.m, p.k).leading != 0 && BlasOperand(p.b, p.k, p.n).leading != 0 &&
         c.leading != 0 && c.transposed == 111;
}

Stopwatch cblas_stopwatch(const std::filesystem::path& library) {
  void* handle = dlopen(
      (std::filesystem::exists(library) ? std::filesystem::absolute(library) : library).c_str(),
      RTLD_NOW);
  if (handle == nullptr) refuse("--against: ", dlerror());
  const Run run = find_gemm(handle);
  if (!run) refuse("--against: ", library.string(), " has no cblas_sgemm and cblas_dgemm");
  for (const char* word : {"matmul:f32:9x8x7:nt", "matmul:f64:9x8x7"}) {
    Workload workload(parse_problem(word), false);
    if (const auto error = workload.check([&] { run(workload, {workload.problem()}); }))
      refuse("--against: ", library.string(), " is wrong for ", word,
             " (does it take 32-bit integers?): ", *error);
  }
  return stopwatch_of(run);
}

}  // namespace cliffless
