#include "cpu/fused/band.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cpu/costs.hpp"
#include "cpu/dense/schedule.hpp"
#include "cpu/elements/routines.hpp"
#include "platform/scratch.hpp"

namespace cliffless::cpu {
namespace {

/// More rows would repay nothing more.
constexpr Index kMostRows = 512;
/// Of what a task gathers, and of its sums.
constexpr Index kMostTileBytes = Index{4} << 20;

const DenseKernel& kernel_of(const Plan& plan) {
  return static_cast<const DenseKernel&>(*plan.kernel);
}

double activated(Activation activation, double z) {
  if (activation == Activation::none) return z;
  if (activation == Activation::relu) return z < 0 ? 0 : z;
  // Far out the share is zero, which an infinity must not multiply.
  if (z < -1000) return 0;
  if (activation == Activation::gelu) return z / 2 * std::erfc(-z / std::numbers::sqrt2);
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return z /
         (1 + std::exp(activation == Activation::silu ? -z : -kSlope * (z + 0.044715 * z * z * z)));
}

void activate(Activation activation, const double* sums, const double* factors, Index count,
              double* to) {
  for (Index i = 0; i < count; ++i)
    to[i] = activated(activation, sums[i]) * (factors != nullptr ? factors[i] : 1);
}

void activate(Activation activation, const float* sums, const float* factors, Index count,
              float* to) {
  best_target().elements->activate[static_cast<int>(activation)](sums, factors, count, to);
}

template <class T>
class Tiles {
 public:
  Tiles(const Layer& layer, const Routing& routing, const Roundings& roundings, const Band& band,
        Index length)
      : layer_(layer),
        routing_(routing),
        band_(band),
        plan_(*band.plan),
        projection_(*plan_.projection),
        k_(layer.x.shape.back()),
        slots_(layer.ids != nullptr && layer.x.rank() == 2 ? layer.ids->shape[1] : 1),
        cols_(tile_columns(length)),
        // At a round stride, the rows would share a few cache sets.
        stride_(round_up(cols_, kActivationUnit) | kActivationUnit),
        scratch_(Scratch::Use::tile, plan_.factors() * (sums_bytes() + gathered_bytes())) {
    std::byte* room = scratch_.data() + plan_.factors() * sums_bytes();
    for (int factor = 0; factor < plan_.factors() && k_ > 0; ++factor, room += gathered_bytes()) {
      const Round round = plan_.roundings[factor];
      if (factor > 0 && round == plan_.roundings[0]) {
        rounded_[1] = rounded_[0];
      } else if (round != nullptr) {
        rounded_[factor] = gather(roundings.find(round), roundings.first, room);
      } else {
        a_ = gather(room);
      }
    }
  }

  void run(Index begin, Index end) const {
    for (Index j = begin; j < end; j += cols_) {
      const Index cols = lesser(end - j, cols_);
      for (int factor = 0; factor < plan_.factors(); ++factor) multiply(factor, j, cols);
      for (Index i = 0; i < band_.rows; ++i) finish(i, j, cols);
    }
  }

 private:
  /// Sums stay in L2 if A is ready for the micro-kernel. Otherwise each tile must repay packing it.
  Index tile_columns(Index length) const {
    const Index resident = cpu_model().blocks.resident;
    const Index room =
        plan_.roundings[0] != nullptr
            ? resident / 4
            : std::clamp(k_ << 12, resident / 2, greater(kMostTileBytes / 2, resident));
    return even_piece(length, greater(room / (plan_.factors() * band_.rows * Index{sizeof(T)}), 1),
                      plan_.unit);
  }
  Index sums_bytes() const { return band_.rows * stride_ * Index{sizeof(T)}; }
  Index gathered_bytes() const {
    const Index plain =
        in_place() ? 0 : round_up(bytes_of(layer_.x.dtype, band_.rows * k_), kCacheLine);
    const bool rounds = plan_.roundings[0] != nullptr || plan_.roundings[1] != nullptr;
    return greater(plain, rounds && layer_.ids != nullptr ? rounded_bytes(band_.rows, k_) : 0);
  }
  bool in_place() const {
    return layer_.x.strides.back() == 1 &&
           (band_.rows == 1 || (layer_.ids == nullptr && row_stride_of(layer_.x)));
  }

  Index input_at(Index i) const { return routing_.row_at(band_.first + i) / slots_; }
  T* sums(int factor, Index i) const {
    return reinterpret_cast<T*>(scratch_.data()) + (factor * band_.rows + i) * stride_;
  }

  Matrix gather(std::byte* room) const {
    if (in_place()) {
      Matrix a = row_of(layer_.x, input_at(0));
      a.row_stride = band_.rows > 1 ? row_stride_of(layer_.x).value_or(0) : k_;
      return a;
    }
    const Matrix a{room, layer_.x.dtype, k_, 1};
    for (Index i = 0; i < band_.rows; ++i) copy(row_of(layer_.x, input_at(i)), 1, k_, a.from(i, 0));
    return a;
  }

  RoundedRows gather(RoundedRows all, Index first, std::byte* room) const {
    if (layer_.ids == nullptr || band_.rows == 1) return all.from(input_at(0) - first);
    auto* own = reinterpret_cast<RoundedChunk*>(room);
    for (Index i = 0; i < band_.rows; ++i) {
      const RoundedChunk* row = all.from(input_at(i) - first).first;
      for (Index chunk = 0; chunk * kChunk < k_; ++chunk)
        own[chunk * band_.rows + i] = row[chunk * all.stride];
    }
    return {own, band_.rows};
  }

  void multiply(int factor, Index j, Index cols) const {
    const Experts& experts = plan_.experts(factor);
    ProductProblem problem = plan_.problem(layer_, factor);
    if (problem.m > 1) {
      problem.a.row_stride = a_.row_stride;
      problem.c.row_stride = stride_;
    }
    ProductArguments arguments{
        .a = a_.data, .b = experts.data + band_.expert * experts.bytes_apart, .c = sums(factor, 0)};
    if (const Matrix& bias = projection_.bias; factor == 0 && bias.data != nullptr) {
      arguments.bias = bias.from(band_.expert, j).data;
      arguments.bias_type = bias.dtype;
      arguments.bias_stride = bias.col_stride;
    }
    if (k_ == 0) {
      problem.m = band_.rows;
      problem.n = cols;
      return scale_output(best_target(), problem, arguments, {}, 1);
    }
    const Plan& plan = plan_.plans[factor];
    kernel_of(plan).run_window(problem, plan, arguments, {band_.rows, j, cols, rounded_[factor]});
  }

  void finish(Index i, Index j, Index cols) const {
    T* own = sums(0, i);
    if (projection_.gate || projection_.activation != Activation::none) {
      // What lies past the last column could be subnormal, which is slow.
      const Index padded = round_up(cols, kActivationUnit);
      for (int factor = 0; factor < plan_.factors(); ++factor)
        std::fill(sums(factor, i) + cols, sums(factor, i) + padded, T{0});
      activate(projection_.activation, sums(plan_.factors() - 1, i),
               projection_.gate ? own : nullptr, padded, own);
    }
    const Matrix y = row_of(*projection_.y, routing_.row_at(band_.first + i)).from(0, j);
    best_target().routines<T>()[y.dtype].narrow(own, 0, 1, cols, {y.writable(), 0, y.col_stride});
  }

  const Layer& layer_;
  const Routing& routing_;
  const Band& band_;
  const BandPlan& plan_;
  const Projection& projection_;
  Index k_;
  /// The rows of the results that each row of x has.
  Index slots_;
  Index cols_;
  Index stride_;
  Scratch scratch_;
  Matrix a_{static_cast<const std::byte*>(layer_.x.data), layer_.x.dtype, 0, 1};
  std::array<RoundedRows, 2> rounded_{};
};

}  // namespace

Index BandPlan::planned_rows(const Layer& layer, const Projection& projection, Index rows) {
  const auto is_plain = [](const Experts& w) { return !w.packed && !is_quantized(w.b.dtype); };
  if (layer.accuracy == Accuracy::strict && layer.ids == nullptr &&
      (is_plain(projection.w) || (projection.gate && is_plain(*projection.gate))))
    return count_of(projection.y->shape) / projection.y->shape.back();
  const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(rows))) / 4;
  return lesser(round_up(rows, greater(step, 1)), kMostRows);
}

BandPlan::BandPlan(const Layer& layer, const Projection& of, Index rows, Planner planner)
    : projection(&of), m(rows), most_rows(kMostRows) {
  const auto is_wide = [](DType dtype) { return dtype == DType::f64; };
  sums = is_wide(layer.x.dtype) || is_wide(of.y->dtype) || is_wide(of.w.b.dtype) ||
                 (of.gate && is_wide(of.gate->b.dtype))
             ? DType::f64
             : DType::f32;
  const Index k = layer.x.shape.back();
  cycles = to_double(m * of.y->shape.back());
  for (int factor = 0; factor < factors() && k > 0; ++factor) {
    const ProductProblem own = problem(layer, factor);
    const Plan& plan = plans[factor] = planner(own);
    const DenseKernel& kernel = kernel_of(plan);
    roundings[factor] = kernel.rounding(own.b.dtype);
    most_rows = lesser(most_rows, greater(kernel.window_rows(plan), 64));
    unit = std::lcm(unit, kernel.window_unit(own, plan));
    cycles += kernel.cost(own, plan);
  }
  if (layer.ids != nullptr || layer.x.strides.back() != 1 || !row_stride_of(layer.x))
    most_rows = std::clamp<Index>(
        kMostTileBytes / factors() / greater(bytes_of(layer.x.dtype, k), 1), 1, most_rows);
}

ProductProblem BandPlan::problem(const Layer& layer, int factor) const {
  const Index n = projection->y->shape.back();
  const Index k = layer.x.shape.back();
  ProductProblem product{.op = ProductOp::linear,
                         .accuracy = layer.accuracy,
                         .packed = experts(factor).packed,
                         .any_batch = layer.ids != nullptr,
                         .device = {},
                         .m = m,
                         .n = n,
                         .k = k,
                         .batch = {},
                         .a = {layer.x.dtype, k, 1},
                         .b = experts(factor).b,
                         .c = {sums, round_up(n, kActivationUnit), 1}};
  simplify(product);
  return product;
}

void run_band(const Layer& layer, const Routing& routing, const Roundings& roundings,
              const Band& band, Index begin, Index end) {
  if (band.plan->sums == DType::f64)
    return Tiles<double>(layer, routing, roundings, band, end - begin).run(begin, end);
  Tiles<float>(layer, routing, roundings, band, end - begin).run(begin, end);
}

}  // namespace cliffless::cpu
