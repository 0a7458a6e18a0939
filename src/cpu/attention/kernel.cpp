#include "cpu/attention/kernel.hpp"

#include "cpu/admission.hpp"
#include "cpu/attention/query_tile.hpp"
#include "cpu/attention/schedule.hpp"
#include "cpu/costs.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

enum Slot { kTm, kTg, kSplit, kCopy };
constexpr Index kLargest = 1 << 24;
constexpr std::array kParameters = {
    Parameter::block("tm", 1 << 16, kMostPanelRows), Parameter::range("tg", 1, kLargest),
    Parameter::range("split", 0, kLargest), Parameter::flag("copy")};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const CpuModel& model, const InstructionSet& set, bool prefills)
      : Kernel(name_of(set.isa), prefills ? "prefill" : "decode"),
        model_(model),
        set_(set),
        target_(*set.target),
        unit_(set.matrix_unit()),
        prefills_(prefills && unit_ == nullptr) {}

  bool serves(const Problem& problem) const override { return problem.is<AttentionProblem>(); }
  std::span<const Parameter> parameters() const override { return kParameters; }
  std::string_view order() const override { return family(); }
  const MicroKernel* micro_kernel(const Problem& /*problem*/) const override { return unit_; }

  const char* unsupported(const Problem& problem) const override {
    if (unit_ == nullptr) return nullptr;
    const auto& p = problem.as<AttentionProblem>();
    if (p.accuracy == Accuracy::strict) return "it needs relaxed accuracy";
    if (p.k.dtype == DType::f32 || p.v.dtype == DType::f32) return "it does not round an f32 cache";
    return p.depth == 0 ? "the keys are empty" : matrix_unit_refusal(set_);
  }

  void candidates(const Problem& given, int threads,
                  FunctionRef<void(const Plan&)> offer) const override {
    const auto& p = given.as<AttentionProblem>();
    const AttentionRoutines& routines = *target_.attention;
    const Index groups = p.all_groups();
    // A tile's queries and sums stay in L2.
    const Index fitting =
        model_.blocks.large / ((p.depth + p.value_depth + 16) * Index{sizeof(float)});
    const Index panel = unit_ != nullptr ? kMatrixSquare : routines.panel;
    for (Index most = greater(fitting, panel);; most /= 2) {
      const Index tm =
          lesser(even_piece(p.rows(), most, most < panel ? routines.lanes : panel), p.rows());
      const Index tiles = ceil_div(p.rows(), tm);
      const auto offer_tasks = [&](Index tg, Index split) {
        for (const bool copy : {false, true}) {
          const Plan plan{this, threads, {tm, lesser(tg, kLargest), lesser(split, kLargest), copy}};
          const AttentionLayout in_place(target_, p, prefills_, tm, false, unit_);
          if (!copy || (prefills_ && !(in_place.copies_keys && in_place.copies_values)))
            offer(plan);
        }
      };
      const Index tasks = threads == 1 ? 1 : Index{16} * threads;
      offer_tasks(ceil_div(groups, ceil_div(tasks, tiles)), 0);
      if (const Index segments = ceil_div(p.keys - p.first_key(0), kKeySegment);
          segments > 1 && tiles == 1) {
        offer_tasks(ceil_div(groups, ceil_div(tasks, segments)),
                    ceil_div(segments, threads == 1 ? segments : 4 * tasks));
        if (!prefills_ && unit_ == nullptr &&
            AttentionLayout(target_, p, false, tm, false, nullptr).interleaves())
          offer_tasks(ceil_div(p.groups, ceil_div(threads, segments * groups / p.groups)),
                      ceil_div(segments, tasks));
      }
      if (tiles * groups >= tasks || tm <= routines.lanes) break;
      most = lesser(most, tm);
    }
  }

  const char* refusal(const Problem& problem, const Plan& plan) const override {
    const AttentionLayout layout = layout_of(problem, plan);
    if (QueryTile::bytes(layout) > Scratch::kLimit)
      return "its tiles need more scratch memory than a thread may have";
    const AttentionSchedule schedule = schedule_of(layout, plan);
    return schedule.split > 0 && schedule.wave() == 0
               ? "it has too many queries for a split along the keys"
               : nullptr;
  }

  double cost(const Problem& problem, const Plan& plan) const override {
    const AttentionLayout layout = layout_of(problem, plan);
    const AttentionSchedule schedule = schedule_of(layout, plan);
    const AttentionProblem& p = layout.p;
    const Coefficients& cost = model_.cost;
    const double rows = to_double(p.rows()) / to_double(schedule.tiles);
    const double vectors = to_double(layout.depth + layout.value_depth) / layout.routines.lanes;
    // The keys that a row sees on average, and those that pass a tile.
    const double seen = p.visible_scores() / to_double(p.queries);
    const double passing = std::min(seen + (p.causal ? rows / to_double(p.heads_a_group()) / 2 : 0),
                                    to_double(p.keys));
    const double pieces = to_double(schedule.tasks()) / to_double(schedule.tiles * schedule.shares);

    const double far = cycles_per_byte(model_, p.traffic().total());
    const auto fetch = [&](const Operand& x, Index cols) {
      const Index abreast = schedule.abreast();
      const double start = x.row_stride == abreast * cols ? 0 : cost.prefetched_run_start;
      return far * (to_double(bytes_of(x.dtype, cols)) + start / to_double(abreast));
    };
    const double keys =
        overlapped(seen * key_cost(layout, schedule.tm) * rows / to_double(schedule.tm) +
                       passing * copy_cost(layout),
                   passing * (fetch(p.k, p.depth) + fetch(p.v, p.value_depth)));
    const double ends = rows * (vectors * cost.attention_end_vector +
                                std::ceil(seen / kKeyBlock) * cost.attention_block_row) +
                        cost.attention_tile;
    const double scan = p.mask ? rows / to_double(p.heads_a_group()) *
                                     to_double(p.keys * size_of(p.mask->dtype)) *
                                     (cost.l3_byte + cost.l2_line / kCacheLine)
                               : 0;
    const double each =
        to_double(schedule.groups) / to_double(schedule.shares) * (keys / pieces + ends) +
        scan / pieces + cost.task;
    const double tasks = to_double(schedule.tasks());
    // With causal masking, the last tile has up to twice the mean work.
    const double longest =
        each * to_double(p.keys - p.first_key(p.queries - 1)) / std::max(passing, 1.0);
    const double all =
        std::max(spread(model_, tasks, each, plan.threads), schedule.tiles > 1 ? longest : 0);
    if (schedule.split == 0) return all;
    return all + cost.wake +
           to_double(schedule.groups * schedule.segments.size() * p.rows() * layout.value_depth) *
               cost.partial_sum_byte;
  }

  Plan refit(const Plan& plan, const Problem& old, const Problem& given) const override {
    const auto& from = old.as<AttentionProblem>();
    const auto& to = given.as<AttentionProblem>();
    const Index unit = target_.attention->lanes;
    return {this,
            plan.threads,
            {lesser(rescaled_tile(plan.values[kTm], from.rows(), to.rows(), unit),
                    lesser(to.rows(), kParameters[kTm].most)),
             rescaled_tile(plan.values[kTg], from.all_groups(), to.all_groups(), 1),
             lesser(plan.values[kSplit], ceil_div(to.keys, kKeySegment)), plan.values[kCopy]}};
  }

  void run(const Problem& problem, const Plan& plan, const Arguments& arguments,
           const Context& context) const override {
    const AttentionLayout layout = layout_of(problem, plan);
    schedule_of(layout, plan)
        .run(std::get<AttentionArguments>(arguments), context, plan.threads,
             !prefills_ && model_.prefetch.into_l1);
  }

 private:
  static Index rows_of(const AttentionProblem& p, const Plan& plan) {
    return lesser(plan.values[kTm], p.rows());
  }

  AttentionLayout layout_of(const Problem& problem, const Plan& plan) const {
    const auto& p = problem.as<AttentionProblem>();
    return {target_, p, prefills_, rows_of(p, plan), plan.values[kCopy] != 0, unit_};
  }

  static AttentionSchedule schedule_of(const AttentionLayout& layout, const Plan& plan) {
    return {layout, rows_of(layout.p, plan), plan.values[kTg], plan.values[kSplit]};
  }

  /// Of one key and its value.
  double copy_cost(const AttentionLayout& layout) const {
    const Coefficients& cost = model_.cost;
    const auto widened = [&](bool copies, Index cols) {
      return copies ? cost.attention_copied_vector * to_double(cols) / layout.routines.lanes : 0;
    };
    if (unit_ == nullptr)
      return widened(layout.copies_keys, layout.depth) +
             widened(layout.copies_values, layout.value_depth);
    return widened(layout.p.k.dtype != DType::bf16, layout.depth + layout.value_depth) +
           (to_double(layout.depth) * cost.matrix_transposed_line +
            to_double(layout.value_depth) * cost.matrix_copied_line) /
               kMatrixStep;
  }

  /// The arithmetic of one key with a tile's rows.
  double key_cost(const AttentionLayout& layout, Index rows) const {
    const Coefficients& cost = model_.cost;
    const double lanes = layout.routines.lanes;
    if (unit_ != nullptr) {
      const Index terms = round_up(layout.depth, kMatrixStep) + layout.value_depth;
      return (to_double(layout.rows * terms) / kMatrixStep / kMatrixTile * cost.matrix_step +
              to_double(rows) * cost.matrix_score) /
             kMatrixTile;
    }
    const double weighing = to_double(rows * layout.value_depth) / lanes * cost.attention_fma;
    if (!prefills_) {
      return weighing +
             to_double(rows) * ((to_double(layout.depth) / lanes + 2) * cost.attention_dot_fma +
                                cost.attention_score / lanes);
    }
    // Rows that are read in place crowd into a few of L1's sets, unless they follow each other.
    const AttentionProblem& p = layout.p;
    const bool crowded = (!layout.copies_keys && p.k.row_stride != p.depth) ||
                         (!layout.copies_values && p.v.row_stride > layout.routines.nr);
    return (weighing + to_double(layout.rows) / lanes *
                           (to_double(p.depth) * cost.attention_fma + cost.attention_score)) *
           (crowded ? 1 + cost.attention_crowding : 1);
  }

  const CpuModel& model_;
  const InstructionSet& set_;
  const Target& target_;
  /// If it has one, it is `prefill` on that.
  const MatrixKernel* unit_;
  bool prefills_;
};

}  // namespace

std::unique_ptr<const Kernel> make_attention_kernel(const CpuModel& model,
                                                    const InstructionSet& set, bool prefills) {
  return std::make_unique<AttentionKernel>(model, set, prefills);
}

}  // namespace cliffless::cpu
