#include "api/checks.hpp"
#include "api/packed_storage.hpp"
#include "api/placement.hpp"
#include "api/product.hpp"
#include "core/text.hpp"

namespace cliffless {
namespace {

void run_linear(const View& x, const View& w, const PackedMatrix::Storage* packed,
                const MutableView& output, const std::optional<View>& bias,
                const Options& options) {
  const View y = output;
  const Named named_x{"linear", "x", x};
  const Named named_w{"linear", "w", w};
  const Named named_y{"linear", "the output", y};
  check_view(named_x);
  check_weights(named_w);
  check_view(named_y);
  if (const Dims shape = linear_shape(x.shape, w.shape); y.shape != shape) {
    refuse("linear: x ", x.shape, " and w ", w.shape, " give ", shape,
           ", but the output has shape ", y.shape);
  }
  const bool wide = x.dtype == DType::f64 || w.dtype == DType::f64 || y.dtype == DType::f64;
  if ((packed != nullptr || is_quantized(w.dtype)) && wide)
    refuse(
        "linear: with packed or quantized weights, x and the output must be f32, f16 or bf16, not "
        "f64");
  if (bias) {
    check_view({"linear", "bias", *bias});
    if (bias->shape != Dims{w.shape[0]}) {
      refuse("linear: w ", w.shape, " needs a bias of shape ", Dims{w.shape[0]}, ", not ",
             bias->shape);
    }
    if (bias->dtype == DType::f64 && !wide)
      refuse("linear: bias is f64, but the sums are f32; convert it to f32");
  }
  const int threads = allowed_threads("linear", options);
  const gpu::Home* home = packed != nullptr && packed->home ? &*packed->home : nullptr;
  Placement placement("linear", options, {&x, &w, &y, bias ? &*bias : nullptr}, home);
  if (packed != nullptr && home == nullptr && placement.stream() != nullptr) {
    refuse("linear: the weights are packed for the CPU, but the call runs on ",
           to_string(placement.stream()->device().id), "; pack them for that device");
  }
  if (is_empty(y.shape)) return placement.finish();
  check_distinct(named_y);
  check_apart(named_y, named_x);
  check_apart(named_y, named_w);
  if (bias) check_apart(named_y, {"linear", "bias", *bias});
  const View& input = placement.input(named_x);
  const View& weights = placement.input(named_w);
  const View& result = placement.output(named_y, false);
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

void linear(const View& x, const View& w, const MutableView& y, const std::optional<View>& bias,
            const Options& options) {
  run_linear(x, w, nullptr, y, bias, options);
}

void linear(const View& x, const PackedMatrix& w, const MutableView& y,
            const std::optional<View>& bias, const Options& options) {
  const PackedMatrix::Storage& storage = w.storage();
  run_linear(x,
             View(storage.data(), storage.dtype, storage.shape, contiguous_strides(storage.shape),
                  w.device()),
             &storage, y, bias, options);
}

}  // namespace cliffless
