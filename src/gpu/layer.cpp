#include "gpu/layer.hpp"

#include <utility>

#include "gpu/launch.hpp"
#include "gpu/weights.hpp"

namespace cliffless::gpu {
namespace {

/// The rows that go through the workspace at once take about so much.
constexpr Index kWaveBytes = Index{128} << 20;

/// A group takes up to 1024 numbers of one row.
Shape row_shape(const Job& job, const Values& /*values*/) {
  return {.threads = job.device.is_cpu ? 1 : halved_to(64, job.device.group_threads),
          .tile_n = 1024};
}

constexpr Parameter kLanes[] = {{"w", {4}}};
constexpr Family kGather = helper("gather", R"(#include "gather.cl")", kLanes, row_shape);
constexpr Family kActivate = helper("activate", R"(#include "activate.cl")", kLanes, row_shape);
constexpr Family kRoute =
    helper("route", R"(#include "route.cl")", kLanes, [](const Job& job, const Values& /*values*/) {
      return Shape{.threads = halved_to(128, job.device.group_threads),
                   .tile_m = job.p.m,
                   .tile_n = job.p.n};
    });

/// Its last two axes are the matrix, and the others the batch.
Operand operand_of(const View& view) {
  const int rank = view.rank();
  Operand x{view.dtype, rank > 1 ? view.strides[rank - 2] : 0, view.strides.back()};
  for (int axis = 0; axis + 2 < rank; ++axis) x.batch_strides[axis] = view.strides[axis];
  return x;
}

/// Some of its first axis.
View slice_of(View view, Index first, Index count) {
  view.offset += bytes_of(view.dtype, first * view.strides[0]);
  view.shape[0] = lesser(count, view.shape[0] - first);
  return view;
}

/// One wave. With ids, x has a row for each slot.
class Wave {
 public:
  Wave(Stream& stream, const Layer& layer)
      : stream_(stream),
        layer_(layer),
        n_(layer.y.shape.back()),
        k_(layer.x.shape.back()),
        slots_(count_of(layer.y.shape) / n_),
        experts_(layer.ids ? layer.w.view.shape[0] : 1),
        rows_(slots_) {
    for (const View* view :
         {&layer.x, &layer.y, &layer.w.view, layer.gate ? &layer.gate->view : &layer.x})
      sums_type_ = view->dtype == DType::f64 ? DType::f64 : sums_type_;
    // With so few slots that most experts have one at most, each is a product of its own.
    if (!layer.ids || slots_ <= 2 * experts_ || experts_ == 0 || k_ == 0) return;
    tile_rows_ = greater(covering(slots_ / experts_, 64), 4);
    tiles_ = (slots_ + experts_ * (tile_rows_ - 1)) / tile_rows_;
    rows_ = tiles_ * tile_rows_;
  }

  void run(Multiply multiply) {
    stream_.with_workspace(offset(kParts), [&](void* memory) {
      memory_ = memory;
      if (is_sorted()) sort();
      multiply_by(layer_.w, kSums, multiply);
      if (layer_.gate) multiply_by(*layer_.gate, kGateSums, multiply);
      activate();
    });
  }

 private:
  enum Part { kRouting, kRows, kSums, kGateSums, kParts };

  bool is_sorted() const { return tiles_ > 0; }
  Index pitch() const { return round_up(n_, 8); }

  Index offset(Part part) const {
    const Index sums = bytes_of(sums_type_, rows_ * pitch());
    const std::array<Index, kParts> sizes = {
        is_sorted() ? 4 * (slots_ + tiles_ + experts_) : 0,
        is_sorted() ? bytes_of(layer_.x.dtype, rows_ * round_up(k_, 8)) : 0, sums,
        layer_.gate ? sums : 0};
    Index total = 0;
    for (int i = 0; i < part; ++i) total += round_up(sizes[i], 256);
    return total;
  }

  /// Over the rows of a tensor.
  ProductProblem rows_of(const View& view) const {
    ProductProblem p;
    p.op = ProductOp::linear;
    p.accuracy = layer_.accuracy;
    p.device = stream_.device().id;
    p.m = view.rank() > 1 ? view.shape[view.rank() - 2] : 1;
    p.n = view.shape.back();
    p.k = 1;
    for (int axis = 0; axis + 2 < view.rank(); ++axis) p.batch.push_back(view.shape[axis]);
    return p;
  }

  Job pass(const ProductProblem& p) const {
    Job job(stream_.device(), p, false);
    job.pass = {.converts = true};
    job.workspace = memory_;
    if (layer_.ids) choose_experts(job, {*layer_.ids, experts_, 0});
    return job;
  }

  void sort() const {
    Job route = pass(rows_of({nullptr, DType::f32, {1}}));
    route.own[3] = slots_;
    route.own[4] = tile_rows_;
    route.own[5] = tiles_;
    launch(stream_, kRoute, route, {4}, {});
    ProductProblem p = rows_of(layer_.x);
    p.a = operand_of(layer_.x);
    p.c = {p.a.dtype, round_up(k_, 8), 1};
    launch(
        stream_, kGather, pass(p), {4},
        {.a = layer_.x.data, .c = memory_, .offsets = {.a = layer_.x.offset, .c = offset(kRows)}});
  }

  void multiply_by(const Layer::Weights& weights, Part to, Multiply multiply) const {
    const View& w = weights.view;
    if (experts_ == 0) return;
    ProductProblem p = rows_of(layer_.x);
    p.packed = weights.packed;
    p.gathers = layer_.ids.has_value();
    p.n = n_;
    p.k = k_;
    p.a = operand_of(layer_.x);
    p.b = {w.dtype, w.strides.back(), w.strides[w.rank() - 2]};
    ProductArguments arguments{.a = layer_.x.data,
                               .b = w.data,
                               .c = memory_,
                               .offsets = {layer_.x.offset, w.offset, offset(to)}};
    ExpertChoice choice{
        layer_.ids.value_or(View{}), experts_,
        weights.packed ? packed_bytes(w.dtype, {n_, k_}) : bytes_of(w.dtype, w.strides[0])};
    if (is_sorted()) {
      p.batch = {tiles_};
      p.m = tile_rows_;
      p.a = {p.a.dtype, round_up(k_, 8), 1, {tile_rows_ * round_up(k_, 8)}};
      arguments.a = memory_;
      arguments.offsets.a = offset(kRows);
      choice.ids = View(memory_, DType::i32, {tiles_, 1});
      choice.ids.offset = 4 * slots_;
    } else if (p.gathers) {
      p.batch.push_back(std::exchange(p.m, 1));
      p.a.batch_strides[1] = std::exchange(p.a.row_stride, 0);
    }
    p.c = {sums_type_, pitch(), 1};
    for (Index axis = p.batch.size() - 1, rows = p.m; axis >= 0;
         rows *= p.batch[static_cast<int>(axis--)])
      p.c.batch_strides[axis] = rows * pitch();
    arguments.experts = &choice;
    if (!p.gathers) simplify(p);
    multiply(p, arguments);
  }

  void activate() const {
    ProductProblem p = rows_of(layer_.y);
    p.a = p.b = {sums_type_, pitch(), 1};
    p.c = operand_of(layer_.y);
    Job job = pass(p);
    ProductArguments arguments{.a = memory_,
                               .b = memory_,
                               .c = const_cast<void*>(layer_.y.data),
                               .offsets = {offset(kSums), offset(kGateSums), layer_.y.offset}};
    if (const std::optional<View>& bias = layer_.bias) {
      arguments.bias = bias->data;
      arguments.bias_type = bias->dtype;
      arguments.bias_stride = bias->strides.back();
      arguments.offsets.bias = bias->offset;
      job.own[2] = bias->strides[0];
    }
    job.own[3] = static_cast<Index>(layer_.activation);
    job.own[4] = layer_.gate ? 1 : 0;
    job.own[5] = is_sorted() ? 1 : 0;
    launch(stream_, kActivate, job, {4}, arguments);
  }

  Stream& stream_;
  const Layer& layer_;
  Index n_;
  Index k_;
  Index slots_;
  Index experts_;
  /// Of the sums. If the slots are sorted, each expert's are padded to whole tiles.
  Index rows_;
  Index tile_rows_ = 1;
  Index tiles_ = 0;
  DType sums_type_ = DType::f32;
  void* memory_ = nullptr;
};

}  // namespace

void run_layer(Stream& stream, const Layer& layer, Multiply multiply) {
  Layer whole = layer;
  if (layer.ids && layer.x.rank() == 2) {
    whole.x.shape = {layer.x.shape[0], layer.y.shape[1], layer.x.shape[1]};
    whole.x.strides = {layer.x.strides[0], 0, layer.x.strides[1]};
  }
  const Dims& shape = layer.y.shape;
  if (shape.size() == 1) return Wave(stream, whole).run(multiply);
  const Index each =
      count_of(shape) / shape[0] / shape.back() * (8 * shape.back() + 4 * layer.x.shape.back());
  const Index count = even_piece(shape[0], greater(kWaveBytes / each, 1), 1);
  for (Index first = 0; first < shape[0]; first += count) {
    Layer wave = whole;
    wave.x = slice_of(whole.x, first, count);
    wave.y = slice_of(whole.y, first, count);
    if (whole.ids) wave.ids = slice_of(*whole.ids, first, count);
    Wave(stream, wave).run(multiply);
  }
}

}  // namespace cliffless::gpu
