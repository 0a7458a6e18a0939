#include "cpu/dense/dense_kernel.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "cpu/admission.hpp"
#include "cpu/dense/costs.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/dense/stack.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

constexpr std::array kCommonParameters = {
    Parameter::orientation("swap", &Blocking::swap),
    Parameter::range("tm", 1, kLargestValue, &Blocking::tm),
    Parameter::range("tn", 1, kLargestValue, &Blocking::tn),
    Parameter::range("taper", 0, 8, &Blocking::taper),
    Parameter::range("split", 0, kLargestValue, &Blocking::split)};

constexpr ProductArguments kNoArguments;

bool can_swap(const ProductProblem& problem) {
  return !problem.packed && !is_quantized(problem.b.dtype);
}

std::size_t slot_of(DType accumulator) {
  return (part_of(accumulator) == DType::f64 ? 1 : 0) + (is_complex(accumulator) ? 2 : 0);
}

/// Why a micro-kernel on pairs cannot take these types, or null.
const char* unsuited_types(const ProductProblem& problem, const MicroKernel& kernel) {
  const bool decodes = kernel.role == MicroKernel::Role::matrix && is_quantized(problem.b.dtype);
  if ((problem.b.dtype != kernel.b_type && !decodes) ||
      problem.accumulator_type() != kernel.accumulator)
    return "it is for bf16 operands and f32 accumulators";
  if (decodes) return problem.accuracy == Accuracy::strict ? "it needs relaxed accuracy" : nullptr;
  return problem.a.dtype != kernel.a_type && !may_round_activations(problem)
             ? "A is not bf16, and may not be rounded to it"
             : nullptr;
}

/// Why a micro-kernel on pairs cannot take the operands, or null.
const char* unsuited_to_pairs(const Product& whole) {
  if (whole.quantized()) return nullptr;
  if (whole.b.dtype != whole.kernel->b_type) return "it rounds only A";
  const auto scattered = [](const Matrix& x) { return x.row_stride != 1 && x.col_stride != 1; };
  return (scattered(whole.a) && whole.kernel->role != MicroKernel::Role::matrix) ||
                 (!whole.packed && scattered(whole.b))
             ? "an operand is contiguous along neither axis"
             : nullptr;
}

/// Whether several tasks would round the same rows of A, and there is room to do that once.
bool shares_rounding(const ProductProblem& problem, const Blocking& blocking) {
  return problem.batch.empty() && problem.a.col_stride == 1 && blocking.split == 0 &&
         (blocking.tn < problem.n || blocking.taper > 0) &&
         rounded_bytes(problem.m, problem.k) <= Scratch::kLimit;
}

}  // namespace

DenseKernel::DenseKernel(const CpuModel& model, const InstructionSet& set, const Target& packer,
                         const Family& family)
    : Kernel(name_of(set.isa), family.name),
      model_(model),
      set_(set),
      target_(*set.target),
      packer_(packer),
      family_(family),
      parameters_(kCommonParameters.begin(), kCommonParameters.end()) {
  parameters_.insert(parameters_.end(), family.parameters.begin(), family.parameters.end());
  for (const MicroKernel* kernel : set.micro_kernels()) {
    const bool drives = kernel->pair_packing == nullptr || (family.takes & kPairs) != 0;
    if (kernel->role == family.role && drives) kernels_[slot_of(kernel->accumulator)] = kernel;
  }
}

const MicroKernel* DenseKernel::kernel_for(DType accumulator) const {
  const std::size_t slot = slot_of(accumulator);
  return kernels_[slot] != nullptr ? kernels_[slot] : kernels_[slot % 2];
}

Blocking DenseKernel::blocking_of(const Plan& plan) const {
  Blocking blocking;
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    blocking.*parameters_[i].field = plan.values[i];
  return blocking;
}

Plan DenseKernel::plan_of(const Blocking& blocking, int threads) const {
  Plan plan{this, threads};
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    plan.values[i] = blocking.*parameters_[i].field;
  return plan;
}

Product DenseKernel::product_of(const ProductProblem& problem, Index swap) const {
  return orient(model_, target_, *kernel_for(problem.accumulator_type()), problem, kNoArguments,
                swap != 0);
}

const char* DenseKernel::unsupported(const Problem& given) const {
  const auto& problem = given.as<ProductProblem>();
  const Takes kind = is_quantized(problem.b.dtype) ? kQuantized
                     : is_complex(problem.c.dtype) ? kComplex
                                                   : kReal;
  if ((family_.takes & kind) == 0) {
    return (family_.takes & (kReal | kComplex)) == 0 ? "B is not quantized"
           : kind == kQuantized                      ? "B is quantized"
           : kind == kComplex                        ? "the product is complex"
                                                     : "the product is real";
  }
  if (family_.role == MicroKernel::Role::int8 && has_float_codes(problem.b.dtype))
    return "the codes of B are not integers";
  if (((family_.takes & kOnlyRelaxed) != 0 || first_micro_kernel()->is_relaxed) &&
      problem.accuracy == Accuracy::strict)
    return "it needs relaxed accuracy";
  if (const MicroKernel& kernel = *first_micro_kernel(); kernel.pair_packing != nullptr) {
    if (const char* reason = unsuited_types(problem, kernel)) return reason;
  }
  if (problem.packed &&
      target_.weights_layout(problem.b.dtype) != packer_.weights_layout(problem.b.dtype))
    return "B is packed for another target";
  return family_.role == MicroKernel::Role::matrix ? matrix_unit_refusal(set_) : nullptr;
}

void DenseKernel::candidates(const Problem& given, int threads,
                             FunctionRef<void(const Plan&)> offer) const {
  const Stack stack(given.as<ProductProblem>());
  const ProductProblem& problem = stack.flat();
  for (const bool swap : {false, true}) {
    if (swap && !can_swap(problem)) break;
    const Product whole = product_of(problem, swap);
    family_.variants(whole, [&](Blocking blocking) {
      blocking.swap = swap;
      blocking.tm = lesser(blocking.tm, kLargestValue / 2);
      blocking.tn = lesser(blocking.tn, kLargestValue / 2);
      if (accumulator_bytes(whole.tile(0, 0, 1, 1)) > 0) {
        // Buffered accumulators should stay in L2 if K is short, and may go to L3 if it repays
        // that.
        const Index room = std::clamp<Index>(whole.k << 12, model_.blocks.resident / 2,
                                             16 * model_.blocks.resident) /
                           whole.accumulator_size();
        blocking.tn = lesser(blocking.tn, greater(room / lesser(whole.m, blocking.tm), 256));
        blocking.tm = lesser(blocking.tm, room / round_up(lesser(whole.n, blocking.tn), 16));
      }
      offer_tilings(whole, problem.batch_count(), blocking, threads, offer);
    });
  }
}

void DenseKernel::offer_tilings(const Product& whole, Index products, Blocking blocking,
                                int threads, FunctionRef<void(const Plan&)> offer) const {
  const Index row_unit = cpu::row_unit(family_, whole);
  const Index col_unit = column_unit(family_, whole);
  const Index fewest_down = ceil_div(whole.m, blocking.tm);
  const Index fewest_across = ceil_div(whole.n, blocking.tn);
  const auto offer_grid = [&](Index down, Index across) {
    blocking.tm = lesser(round_up(ceil_div(whole.m, down), row_unit), whole.m);
    blocking.tn = round_up(ceil_div(whole.n, across), col_unit);
    const bool tapers =
        threads > 1 && blocking.shared_packing == 0 && products * down * across >= threads &&
        blocking.split == 0 &&
        to_double(blocking.tm * blocking.tn) * to_double(whole.k * whole.parts() * whole.parts()) >
            1 << 20;
    for (blocking.taper = 0; blocking.taper <= (tapers ? 4 : 0); blocking.taper += 2)
      offer(plan_of(blocking, threads));
  };
  offer_grid(fewest_down, fewest_across);
  if (threads == 1 || blocking.shared_packing != 0 || family_.refusal(whole, blocking) != nullptr)
    return;

  // Finer grids, with a whole number of tasks for each thread.
  const Index enough = Index{8} * threads;
  const auto finer = [&](Index count, Index others) {
    const Index rounded = round_up(count, threads / std::gcd(others, Index{threads}));
    return rounded > count ? rounded : 2 * count;
  };
  for (Index down = fewest_down;; down *= 2) {
    for (Index across = fewest_across;; across = finer(across, products * down)) {
      offer_grid(down, across);
      if (blocking.tn == col_unit || products * down * across >= enough) break;
    }
    offer_grid(finer(down, products * fewest_across), fewest_across);
    if (down * row_unit >= whole.m || products * down * fewest_across >= enough) break;
  }

  // And every grid with one task for each, which repeats the least packing.
  for (Index down = fewest_down;
       products == 1 && down <= lesser(threads / fewest_across, ceil_div(whole.m, row_unit));
       ++down) {
    const Index across = threads / down;
    if (down == threads / across && (across - 1) * col_unit < whole.n) offer_grid(down, across);
  }

  const Index chunks = lesser(ceil_div(whole.k, family_.chunk), chunks_a_wave(whole));
  if (chunks < 2 || products >= threads) return;
  // A split would cut the long runs that dot products read, and these have columns for all.
  if (family_.role == MicroKernel::Role::dot && greater(whole.m, whole.n) >= Index{256} * threads)
    return;
  blocking.split = ceil_div(chunks, enough);
  for (Index across = fewest_across;; across *= 2) {
    offer_grid(fewest_down, across);
    if (blocking.tn == col_unit || across * chunks >= threads) break;
  }
}

const char* DenseKernel::refusal(const Problem& given, const Plan& plan) const {
  const Stack stack(given.as<ProductProblem>());
  const ProductProblem& problem = stack.flat();
  const Blocking blocking = blocking_of(plan);
  if (blocking.swap != 0 && !can_swap(problem)) return "a packed or quantized B cannot be swapped";
  const Product whole = product_of(problem, blocking.swap);
  if (const Index chunk = family_.depth_unit(); blocking.kc % chunk != 0) {
    return chunk == 1024  ? "kc is not a multiple of 1024"
           : chunk == 512 ? "kc is not a multiple of 512"
           : chunk == 256 ? "kc is not a multiple of 256"
           : chunk == 128 ? "kc is not a multiple of 128"
                          : "kc is not a multiple of 32";
  }
  if (const char* reason = whole.in_pairs() ? unsuited_to_pairs(whole) : nullptr) return reason;
  if (const char* reason = family_.refusal(whole, blocking)) return reason;
  if (blocking.tn % whole.packed_width() != 0) {
    return "tn cuts through a packed panel";
  }
  if (blocking.split > 0 && chunks_a_wave(whole) == 0) return "C is too large for a split along K";
  const Product part = whole.tile(0, 0, blocking.tm, blocking.tn);
  if (family_.scratch(part, blocking) + accumulator_bytes(part) > Scratch::kLimit) {
    return "its blocks need more scratch memory than a thread may have";
  }
  return nullptr;
}

double DenseKernel::cost(const Problem& problem, const Plan& plan) const {
  const Stack stack(problem.as<ProductProblem>());
  return to_double(stack.turns()) * flat_cost(stack.flat(), plan);
}

double DenseKernel::flat_cost(const ProductProblem& problem, const Plan& plan) const {
  const Coefficients& cost = model_.cost;
  const Blocking blocking = blocking_of(plan);
  const Product whole = product_of(problem, blocking.swap);
  const Product part = whole.tile(0, 0, blocking.tm, blocking.tn);
  const double products = to_double(problem.batch_count());
  // A tile cut short by the edge saves its arithmetic, but not its fetching: about half.
  const auto count = [](Index all, Index each) {
    return std::midpoint(to_double(all) / to_double(each), to_double(ceil_div(all, each)));
  };
  const double tiles = count(whole.m, part.m) * count(whole.n, part.n);
  // The kernels prefetch C as they go, but copying out of a buffer waits for both sides.
  const double far = distance_of_c(whole);
  double output = cost.output_wait * far * to_double(part.m * part.n * part.c.element_size());
  if (const Index buffer = accumulator_bytes(part); buffer > 0) {
    output = copy_cost(part, part.c, part.m, part.n) +
             2 * to_double(buffer) * cycles_per_byte(model_, 2 * buffer) +
             fetch_cost(part, part.c, part.m, part.n, far) *
                 (part.c.col_stride == 1 ? 1 : cost.column_read);
  }

  // Threads that share rows of C pass the lines at their edges back and forth.
  const Index edges =
      whole.c.col_stride == 1 ? (part.n < whole.n ? part.m : 0) : (part.m < whole.m ? part.n : 0);
  if (plan.threads > 1) output += cost.shared_line * to_double(edges);
  if (blocking.split == 0) {
    if (blocking.shared_packing != 0)
      return products * tiles *
             (family_.shared_cost(whole, part, blocking, plan.threads) + output + cost.task);
    // Whole products of a batch share one set-up.
    const double task = tiles == 1 && products > 1 ? cost.kernel_call : cost.task;
    const double each = family_.cost(whole, part, blocking) + output + task;
    if (blocking.taper == 0) return spread(model_, products * tiles, each, plan.threads);
    double pieces = output;
    double last = 1;
    for (Index level = 0; level <= blocking.taper; ++level) {
      const Piece piece = tapered(family_, part, blocking, level);
      if (piece.rows <= 0 || piece.cols <= 0) continue;
      pieces += family_.cost(whole, part.tile(0, 0, piece.rows, piece.cols), blocking) + cost.task;
      last = to_double(piece.rows * piece.cols) / to_double(part.m * part.n);
    }
    return spread(model_, products * tiles, each, plan.threads, last) +
           std::max(pieces - each, 0.0);
  }
  const Index chunk = family_.chunk;
  const double chunks = to_double(ceil_div(whole.k, chunk));
  const double split = std::min(to_double(blocking.split), chunks);
  const Index run = lesser(chunks_a_call(family_, part, blocking), ceil_div(whole.k, chunk));
  const double call = family_.cost(whole, part.slice(0, run * chunk), blocking) + cost.kernel_call;
  const double each = split / to_double(run) * call + cost.task;
  const double adding = adding_cost(model_, ceil_div(whole.k, chunk), chunk_sums_bytes(whole)) +
                        tiles * output + cost.task;
  return products *
         (spread(model_, tiles * chunks / split, each, plan.threads) +
          std::min(adding, spread(model_, plan.threads, adding / plan.threads, plan.threads)));
}

Plan DenseKernel::refit(const Plan& plan, const Problem& from, const Problem& to) const {
  Blocking blocking = blocking_of(plan);
  const Product before = product_of(Stack(from.as<ProductProblem>()).flat(), blocking.swap);
  const Product after = product_of(Stack(to.as<ProductProblem>()).flat(), blocking.swap);
  blocking.tm =
      lesser(rescaled_tile(blocking.tm, before.m, after.m, row_unit(family_, after)), after.m);
  blocking.tn = rescaled_tile(blocking.tn, before.n, after.n, column_unit(family_, after));
  const auto within = [](Index block, Index old_size, Index size) {
    return lesser(block >= old_size ? size : lesser(block, size), kLargestValue);
  };
  const Index chunk = family_.depth_unit();
  blocking.kc = round_up(within(blocking.kc, before.k, after.k),
                         blocking.kc % chunk == 0 || blocking.kc >= before.k ? chunk : 1);
  blocking.mc = within(blocking.mc, lesser(blocking.tm, before.m), blocking.tm);
  blocking.nc = within(blocking.nc, lesser(blocking.tn, before.n), blocking.tn);
  if (plan.threads == 1) blocking.shared_packing = 0;
  if (plan.threads == 1 || blocking.split > 0 || blocking.shared_packing != 0) blocking.taper = 0;
  Plan fitted = plan_of(blocking, plan.threads);
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    fitted.values[i] = lesser(fitted.values[i], parameters_[i].most);
  return fitted;
}

std::optional<int> DenseKernel::levels(const Plan& plan) const {
  if (family_.role != MicroKernel::Role::strassen) return std::nullopt;
  return static_cast<int>(blocking_of(plan).levels);
}

void DenseKernel::run(const Problem& given, const Plan& plan, const Arguments& arguments,
                      const Context& context) const {
  const Blocking blocking = blocking_of(plan);
  Stack(given.as<ProductProblem>())
      .run(std::get<ProductArguments>(arguments), context, plan.threads,
           [&](const ProductProblem& flat, const ProductArguments& turn) {
             const Product whole = orient(model_, target_, *kernel_for(flat.accumulator_type()),
                                          flat, turn, blocking.swap != 0);
             const Round round = rounding(flat.b.dtype);
             if (round == nullptr || !shares_rounding(flat, blocking))
               return run_tasks(family_, whole, flat, blocking, turn, context, plan.threads);
             const Scratch room(Scratch::Use::call, rounded_bytes(flat.m, flat.k));
             run_tasks(family_, whole, flat, blocking, turn, context, plan.threads,
                       round_rows(
                           target_, round, [&](Index i) { return whole.a.from(i, 0); }, flat.m,
                           flat.k, room.data(), context, plan.threads));
           });
}

void DenseKernel::run_window(const ProductProblem& whole, const Plan& plan,
                             const ProductArguments& arguments, const Window& window) const {
  Blocking blocking = blocking_of(plan);
  blocking.taper = blocking.split = blocking.shared_packing = 0;
  const Product all = orient(model_, target_, *kernel_for(whole.accumulator_type()), whole,
                             arguments, blocking.swap != 0);
  Product part = blocking.swap != 0 ? all.tile(window.first_column, 0, window.cols, window.rows)
                                    : all.tile(0, window.first_column, window.rows, window.cols);
  part.c = all.c;
  run_tasks(family_, part, whole, blocking, arguments, {}, 1, window.rounded);
}

Index DenseKernel::window_unit(const ProductProblem& whole, const Plan& plan) const {
  const Index swap = blocking_of(plan).swap;
  return (swap != 0 ? row_unit : column_unit)(family_, product_of(whole, swap));
}

Index DenseKernel::window_rows(const Plan& plan) const {
  const Blocking blocking = blocking_of(plan);
  return blocking.swap != 0 ? blocking.tn : blocking.tm;
}

Round DenseKernel::rounding(DType weights) const {
  if (family_.role != MicroKernel::Role::int8) return nullptr;
  return static_cast<const Int8Kernel*>(first_micro_kernel())->formats[weights].round;
}

}  // namespace cliffless::cpu
