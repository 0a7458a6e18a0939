#include "api/checks.hpp"
#include "api/packed_storage.hpp"
#include "api/placement.hpp"
#include "api/product.hpp"
#include "api/projections.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

void run_linear(const View& x, const Projection& projection, const Options& options) {
  if (projection.gate || projection.activation != Activation::none)
    return project(x, {&projection, 1}, nullptr, options);
  check_projection(x, projection, nullptr);
  const auto& [w, packed] = projection.w;
  const View& y = projection.y;
  const std::optional<View>& bias = projection.bias;
  const int threads = allowed_threads("linear", options);
  Placement placement = place_projection(x, projection, nullptr, options);
  check_packed_for("linear", projection.w, placement.stream());
  if (is_empty(y.shape)) return placement.finish();
  check_overlaps(x, projection, nullptr);
  const View& input = placement.input({"linear", "x", x});
  const View& weights = placement.input({"linear", "w", w});
  const View& result = placement.output({"linear", "the output", y}, false);
  ProductArguments arguments = arguments_of(input, weights, result);
  if (bias) {
    const View& added = placement.input({"linear", "bias", *bias});
    arguments.bias = added.data;
    arguments.bias_type = added.dtype;
    arguments.bias_stride = added.strides[0];
    arguments.offsets.bias = added.offset;
  }
  placement.run(describe_product(ProductOp::linear, input, weights.transposed(), result,
                                 options.accuracy, packed != nullptr),
                arguments, threads);
}

}  // namespace

Dims linear_shape(const Dims& x, const Dims& w) {
  if (x.empty() || w.size() != 2 || x.back() != w[1]) {
    refuse("linear: x ", x, " and w ", w, " do not fit: they need shapes (..., K) and (N, K)");
  }
  Dims shape = x;
  shape.back() = w[0];
  return shape;
}

Dims grouped_linear_shape(const Dims& x, const Dims& w, const Dims& ids) {
  if (w.size() != 3 || ids.size() != 2 ||
      (x != Dims{ids[0], w[2]} && x != Dims{ids[0], ids[1], w[2]})) {
    refuse("grouped_linear: x ", x, ", w ", w, " and ids ", ids,
           " do not fit: they need shapes (T, K) or (T, slots, K), (E, N, K) and (T, slots)");
  }
  return {ids[0], ids[1], w[1]};
}

Weights::Weights(const PackedMatrix& matrix)
    : view(matrix.storage().data(), matrix.storage().dtype, matrix.storage().shape,
           contiguous_strides(matrix.storage().shape), matrix.device()),
      packed(&matrix.storage()) {}

void linear(const View& x, const View& w, const MutableView& y, const std::optional<View>& bias,
            const Options& options) {
  run_linear(x, {w, y, bias}, options);
}

void linear(const View& x, const PackedMatrix& w, const MutableView& y,
            const std::optional<View>& bias, const Options& options) {
  run_linear(x, {w, y, bias}, options);
}

void linear(const View& x, const Weights& w, const MutableView& y, const std::optional<View>& bias,
            Activation activation, const std::optional<Weights>& gate, const Options& options) {
  run_linear(x, {w, y, bias, activation, gate}, options);
}

void grouped_linear(const View& x, const Weights& w, const View& ids, const MutableView& y,
                    const std::optional<View>& bias, Activation activation,
                    const std::optional<Weights>& gate, const Options& options) {
  const Projection projection{w, y, bias, activation, gate};
  project(x, {&projection, 1}, &ids, options);
}

}  // namespace cliffless
