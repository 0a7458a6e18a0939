#include "survey/model_benchmark.hpp"

#include <algorithm>
#include <cliffless/linear.hpp>
#include <numeric>
#include <span>

#include "api/product.hpp"
#include "gpu/transfer.hpp"
#include "measure/reference.hpp"
#include "measure/statistics.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"

namespace cliffless {
namespace {

using Matrices = std::span<const ModelWeights::Matrix>;

Index bytes_of(Matrices matrices) {
  return std::accumulate(matrices.begin(), matrices.end(), Index{0}, [](Index sum, const auto& m) {
    return sum + cliffless::bytes_of(m.w.dtype, m.w.shape[0] * m.w.shape[1]);
  });
}

class ModelBench {
 public:
  ModelBench(const ModelWeights& weights, const ModelRun& run, const BenchSettings& settings,
             Limits& limits)
      : run_(run),
        settings_(settings),
        limits_(limits),
        options_{run.accuracy, run.threads, settings.plan},
        bytes_(bytes_of(weights.matrices)),
        x_(DType::f32, {run.batch * widest(weights, 1)}, 1),
        y_(DType::f32, {run.batch * widest(weights, 0)}, 2),
        x_copy_(settings.device, x_.memory()),
        y_copy_(settings.device, y_.memory()) {}

  /// Times passes over some of the matrices, packed for the while.
  void time(Matrices matrices, FunctionRef<void(std::size_t)> progress) {
    std::vector<Layer> layers;
    for (const ModelWeights::Matrix& matrix : matrices) {
      progress(layers.size());
      layers.push_back(prepare(matrix));
    }
    const double budget = 4 * settings_.budget * static_cast<double>(bytes_of(matrices)) /
                          static_cast<double>(bytes_);
    const std::vector<Step> steps = steps_of(layers);
    double spent = 0;
    for (int turn = 0; turn < 3 || spent < budget; ++turn)
      spent += take_turn(steps, budget / kTurns);
  }

  std::vector<MatrixGroup> finish() {
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      Measurement& measurement = groups_[group].measurement;
      measurement.timing = summarize(measurement.timing.samples);
      measurement.limit = gauges_[group].binding();
    }
    return groups_;
  }

 private:
  struct Layer {
    View x;
    View w;
    std::optional<PackedMatrix> packed;
    MutableView y;
    std::size_t group = 0;
    /// Unpacked weights on a device.
    gpu::Handle memory{};
  };

  /// What is timed at once.
  struct Step {
    std::size_t group;
    int layers;
    std::function<void()> run;
  };

  /// Times one pass or more, then the limits of their groups. Returns the passes' seconds.
  double take_turn(const std::vector<Step>& steps, double budget) {
    std::vector<std::vector<double>> samples(groups_.size());
    double spent = 0;
    do {
      for (const Step& step : steps) {
        const double seconds = seconds_of(step.run);
        samples[step.group].push_back(seconds / step.layers);
        spent += seconds;
      }
    } while (spent < budget);
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      if (samples[group].empty()) continue;
      gauges_[group].measure_beside(median(samples[group]));
      std::vector<double>& all = groups_[group].measurement.timing.samples;
      all.insert(all.end(), samples[group].begin(), samples[group].end());
    }
    return spent;
  }

  /// A layer each, or where the device can record them a graph of each group's layers.
  std::vector<Step> steps_of(const std::vector<Layer>& layers) const {
    std::vector<Step> steps;
    const Device device = settings_.device;
    for (std::size_t group = 0; group < groups_.size() && device != Device{}; ++group) {
      int count = 0;
      auto graph = gpu::backend(device.kind).record(device.index, [&](const Queue& queue) {
        for (const Layer& layer : layers) {
          if (layer.group != group) continue;
          enqueue(layer, queue);
          ++count;
        }
      });
      if (count > 0) steps.push_back({group, count, std::move(graph)});
    }
    if (!steps.empty()) return steps;
    for (const Layer& layer : layers)
      steps.push_back({layer.group, 1, [this, &layer] { multiply(layer); }});
    return steps;
  }

  static Index widest(const ModelWeights& weights, int axis) {
    Index most = 1;
    for (const ModelWeights::Matrix& matrix : weights.matrices)
      most = greater(most, matrix.w.shape[axis]);
    return most;
  }

  void enqueue(const Layer& layer, const Queue& queue) const {
    Options options = options_;
    options.queue = queue;
    layer.packed ? linear(layer.x, *layer.packed, layer.y, {}, options)
                 : linear(layer.x, layer.w, layer.y, {}, options);
  }

  void multiply(const Layer& layer) const {
    enqueue(layer, {});
    wait_for(settings_.device);
  }

  /// Moves its operands to where it runs.
  void place(Layer& layer) const {
    x_copy_.redirect(layer.x);
    y_copy_.redirect(layer.y);
    if (layer.packed || settings_.device.kind == Device::Kind::cpu) return;
    const gpu::Copy copy = gpu::upload(*gpu::open_stream(settings_.device), layer.w);
    layer.w = copy.view;
    layer.memory = copy.memory;
  }

  Layer prepare(const ModelWeights::Matrix& matrix) {
    const View& w = matrix.w;
    Layer layer{View(x_.data(0), DType::f32, {run_.batch, w.shape[1]}), w, std::nullopt,
                MutableView(y_.data(0), DType::f32, {run_.batch, w.shape[0]})};
    if (run_.packed && w.dtype != DType::f64) layer.packed = pack(w, {.device = settings_.device});
    const View x = layer.x;
    const View y = layer.y;
    place(layer);
    const Problem problem = describe_product(ProductOp::linear, layer.x, layer.w.transposed(),
                                             layer.y, run_.accuracy, layer.packed.has_value());
    while (layer.group < groups_.size() && groups_[layer.group].measurement.problem != problem)
      ++layer.group;
    if (layer.group == groups_.size()) {
      Measurement& fresh = groups_.emplace_back().measurement;
      fresh.problem = problem;
      fresh.threads = run_.threads;
      fresh.plan = to_string(choose_plan(problem, run_.threads, settings_.plan));
      gauges_.emplace_back(limits_.probes(problem, bytes_, run_.threads, settings_.plan));
    }
    MatrixGroup& group = groups_[layer.group];
    group.names.push_back(matrix.name);
    group.count += matrix.repeats;
    y_.poison();
    y_copy_.push(std::ssize(y_.bytes()));
    multiply(layer);
    y_copy_.pull(std::ssize(y_.bytes()));
    if (const auto error =
            find_error({.a = x,
                        .b = w.transposed(),
                        .c = y,
                        .accuracy = run_.accuracy,
                        .shortcuts = shortcuts_of(problem, run_.threads, settings_.plan)},
                       kCheckedTerms / 4)) {
      group.measurement.error = matrix.name + ": " + *error;
    }
    return layer;
  }

  const ModelRun& run_;
  const BenchSettings& settings_;
  Limits& limits_;
  Options options_;
  Index bytes_;
  Tensor x_;
  Tensor y_;
  DeviceCopy x_copy_;
  DeviceCopy y_copy_;
  std::vector<MatrixGroup> groups_;
  /// One for each group.
  std::vector<LimitGauge> gauges_;
};

}  // namespace

std::vector<MatrixGroup> bench_model(const ModelWeights& weights, const ModelRun& run,
                                     const BenchSettings& settings, Limits& limits,
                                     FunctionRef<void(std::size_t)> progress) {
  // A large model is packed a stretch at a time, each far larger than the caches.
  const Index stretch = 4 * beyond_cache_bytes(settings.device);
  ModelBench bench(weights, run, settings, limits);
  for (Matrices left = weights.matrices; !left.empty();) {
    std::size_t count = 1;
    while (count < left.size() && bytes_of(left.first(count)) < stretch) ++count;
    if (bytes_of(left.subspan(count)) < stretch / 2) count = left.size();
    const std::size_t done = weights.matrices.size() - left.size();
    bench.time(left.first(count), [&](std::size_t more) { progress(done + more); });
    left = left.subspan(count);
  }
  return bench.finish();
}

}  // namespace cliffless
