#include <cliffless/cliffless.hpp>

#include "api/projections.hpp"
#include "c/boundary.hpp"

using namespace cliffless;
using c::guarded;
using c::required;
using c::view_from;

struct cliffless_packed {
  PackedMatrix matrix;
};

namespace {

/// Options, with the executor that they point to.
class Settings final : Executor {
 public:
  Settings(const char* op, const cliffless_options* given) {
    if (given == nullptr) return;
    if (given->accuracy != CLIFFLESS_STRICT && given->accuracy != CLIFFLESS_RELAXED)
      refuse(op, ": accuracy is ", given->accuracy, "; use CLIFFLESS_STRICT or CLIFFLESS_RELAXED");
    host_ = given->executor;
    if (host_ != nullptr) required(op, "the executor's parallel_for", host_->parallel_for);
    options_ = {static_cast<Accuracy>(given->accuracy), given->threads,
                given->plan != nullptr ? given->plan : "",
                host_ != nullptr ? static_cast<Executor*>(this) : nullptr,
                c::device_from(op, "options", given->device, given->device_index)};
    if (const cliffless_queue* queue = given->queue) {
      if (queue->wait_count < 0) refuse(op, ": the queue's wait_count is ", queue->wait_count);
      if (queue->wait_count > 0) required(op, "the queue's wait_for", queue->wait_for);
      options_.queue = {c::device_from(op, "the queue", queue->device, 0).kind,
                        queue->handle,
                        {queue->wait_for, static_cast<std::size_t>(queue->wait_count)},
                        queue->event};
    }
  }

  operator const Options&() const { return options_; }

 private:
  int threads() const override { return host_->threads; }
  void parallel_for(std::int64_t count, int threads, Task task, void* state) override {
    host_->parallel_for(host_->host, count, threads, task, state);
  }

  const cliffless_executor* host_ = nullptr;
  Options options_;
};

std::optional<View> optional_view(const char* op, const char* name, const cliffless_view* view) {
  return view != nullptr ? std::optional<View>(view_from(op, name, view)) : std::nullopt;
}

std::optional<Weights> weights_from(const char* op, const char* name, const cliffless_view* view,
                                    const cliffless_packed* packed) {
  if (view != nullptr && packed != nullptr)
    refuse(op, ": both ", name, " and packed_", name, " are given");
  if (packed != nullptr) return packed->matrix;
  return optional_view(op, name, view);
}

Projection projection_from(const char* op, const cliffless_layer* layer, const cliffless_view* y) {
  const cliffless_layer& given = required(op, "the layer", layer);
  const std::optional<Weights> w = weights_from(op, "w", given.w, given.packed_w);
  if (!w) refuse(op, ": both w and packed_w are null pointers");
  if (given.activation < CLIFFLESS_NO_ACTIVATION || given.activation > CLIFFLESS_SILU)
    refuse(op, ": there is no activation ", given.activation);
  return {*w, view_from(op, "y", y), optional_view(op, "bias", given.bias),
          static_cast<Activation>(given.activation),
          weights_from(op, "gate", given.gate, given.packed_gate)};
}

template <class Matrix>
void run_linear(const cliffless_view* x, const Matrix& w, const cliffless_view* y,
                const cliffless_view* bias, const cliffless_options* options) {
  linear(view_from("linear", "x", x), w, view_from("linear", "y", y),
         optional_view("linear", "bias", bias), Settings("linear", options));
}

AttentionSettings settings_from(const cliffless_attention_settings& given) {
  AttentionSettings settings{.mask = optional_view("attention", "the mask", given.mask),
                             .causal = given.causal != 0,
                             .sinks = optional_view("attention", "sinks", given.sinks),
                             .slopes = optional_view("attention", "slopes", given.slopes)};
  if (given.scale != nullptr) settings.scale = *given.scale;
  if (given.window != 0) settings.window = given.window;
  if (given.softcap != 0) settings.softcap = given.softcap;
  return settings;
}

MaskedRows masked(int zero) { return zero != 0 ? MaskedRows::zero : MaskedRows::nan; }

}  // namespace

cliffless_status cliffless_default_threads(int32_t* threads) {
  return guarded([&] { required("default_threads", "threads", threads) = default_threads(); });
}

cliffless_status cliffless_set_default_threads(int32_t threads) {
  return guarded([&] { set_default_threads(threads); });
}

cliffless_status cliffless_matmul(const cliffless_view* a, const cliffless_view* b,
                                  const cliffless_view* c, double alpha, double beta,
                                  const cliffless_options* options) {
  return cliffless_matmul_complex(a, b, c, {alpha, 0}, {beta, 0}, options);
}

cliffless_status cliffless_matmul_complex(const cliffless_view* a, const cliffless_view* b,
                                          const cliffless_view* c, cliffless_complex alpha,
                                          cliffless_complex beta,
                                          const cliffless_options* options) {
  return guarded([&] {
    matmul(view_from("matmul", "a", a), view_from("matmul", "b", b), view_from("matmul", "c", c),
           std::complex(alpha.re, alpha.im), std::complex(beta.re, beta.im),
           Settings("matmul", options));
  });
}

cliffless_status cliffless_linear(const cliffless_view* x, const cliffless_view* w,
                                  const cliffless_view* y, const cliffless_view* bias,
                                  const cliffless_options* options) {
  return guarded([&] { run_linear(x, View(view_from("linear", "w", w)), y, bias, options); });
}

cliffless_status cliffless_linear_packed(const cliffless_view* x, const cliffless_packed* w,
                                         const cliffless_view* y, const cliffless_view* bias,
                                         const cliffless_options* options) {
  return guarded([&] { run_linear(x, required("linear", "w", w).matrix, y, bias, options); });
}

cliffless_status cliffless_linear_layer(const cliffless_view* x, const cliffless_layer* layer,
                                        const cliffless_view* y, const cliffless_options* options) {
  constexpr const char* kOp = "linear";
  return guarded([&] {
    const Projection own = projection_from(kOp, layer, y);
    linear(view_from(kOp, "x", x), own.w, view_from(kOp, "y", y), own.bias, own.activation,
           own.gate, Settings(kOp, options));
  });
}

cliffless_status cliffless_grouped_linear(const cliffless_view* x, const cliffless_layer* experts,
                                          const cliffless_view* ids, const cliffless_view* y,
                                          const cliffless_options* options) {
  constexpr const char* kOp = "grouped_linear";
  return guarded([&] {
    const Projection own = projection_from(kOp, experts, y);
    grouped_linear(view_from(kOp, "x", x), own.w, view_from(kOp, "ids", ids),
                   view_from(kOp, "y", y), own.bias, own.activation, own.gate,
                   Settings(kOp, options));
  });
}

cliffless_status cliffless_pack(const cliffless_view* w, const cliffless_options* options,
                                cliffless_packed** packed) {
  return guarded([&] {
    required("pack", "packed", packed) = nullptr;
    *packed = new cliffless_packed{pack(view_from("pack", "w", w), Settings("pack", options))};
  });
}

cliffless_status cliffless_unpack(const cliffless_packed* packed, const cliffless_view* w,
                                  const cliffless_options* options) {
  return guarded([&] {
    unpack(required("unpack", "packed", packed).matrix, view_from("unpack", "w", w),
           Settings("unpack", options));
  });
}

cliffless_status cliffless_packed_describe(const cliffless_packed* packed, cliffless_view* like,
                                           int64_t* bytes) {
  return guarded([&] {
    const PackedMatrix& matrix = required("packed_describe", "packed", packed).matrix;
    required("packed_describe", "like", like) =
        c::view_for(View(nullptr, matrix.dtype(), matrix.shape(),
                         contiguous_strides(matrix.shape()), matrix.device()));
    required("packed_describe", "bytes", bytes) = matrix.bytes();
  });
}

void cliffless_packed_free(cliffless_packed* packed) { delete packed; }

cliffless_status cliffless_quantized_bytes(cliffless_dtype format, int32_t rank,
                                           const int64_t* shape, int64_t* bytes) {
  constexpr const char* kOp = "quantized_bytes";
  return guarded([&] {
    required(kOp, "bytes", bytes) = quantized_bytes(c::dtype_from(kOp, "format", format),
                                                    c::dims_from(kOp, "shape", rank, shape));
  });
}

cliffless_status cliffless_quantize(const cliffless_view* w, const cliffless_view* blocks,
                                    const cliffless_options* options) {
  return guarded([&] {
    quantize(view_from("quantize", "w", w), view_from("quantize", "blocks", blocks),
             Settings("quantize", options));
  });
}

cliffless_status cliffless_quantize_with_importance(const cliffless_view* w,
                                                    const cliffless_view* blocks,
                                                    const cliffless_view* importance,
                                                    const cliffless_options* options) {
  return guarded([&] {
    quantize(view_from("quantize", "w", w), view_from("quantize", "blocks", blocks),
             view_from("quantize", "importance", importance), Settings("quantize", options));
  });
}

cliffless_status cliffless_dequantize(const cliffless_view* blocks, const cliffless_view* w,
                                      const cliffless_options* options) {
  return guarded([&] {
    dequantize(view_from("dequantize", "blocks", blocks), view_from("dequantize", "w", w),
               Settings("dequantize", options));
  });
}

cliffless_status cliffless_convert(const cliffless_view* x, const cliffless_view* y, int saturate,
                                   const cliffless_options* options) {
  return guarded([&] {
    convert(view_from("convert", "x", x), view_from("convert", "y", y),
            saturate != 0 ? Overflow::saturate : Overflow::usual, Settings("convert", options));
  });
}

cliffless_status cliffless_softmax(const cliffless_view* x, const cliffless_view* y, int axis,
                                   int zero_masked_rows, const cliffless_options* options) {
  return guarded([&] {
    softmax(view_from("softmax", "x", x), view_from("softmax", "y", y), axis,
            masked(zero_masked_rows), Settings("softmax", options));
  });
}

cliffless_status cliffless_log_softmax(const cliffless_view* x, const cliffless_view* y, int axis,
                                       int zero_masked_rows, const cliffless_options* options) {
  return guarded([&] {
    log_softmax(view_from("log_softmax", "x", x), view_from("log_softmax", "y", y), axis,
                masked(zero_masked_rows), Settings("log_softmax", options));
  });
}

cliffless_status cliffless_attention(const cliffless_view* q, const cliffless_view* k,
                                     const cliffless_view* v, const cliffless_view* y,
                                     const cliffless_attention_settings* settings,
                                     const cliffless_options* options) {
  constexpr const char* kOp = "attention";
  return guarded([&] {
    attention(view_from(kOp, "q", q), view_from(kOp, "k", k), view_from(kOp, "v", v),
              view_from(kOp, "y", y),
              settings != nullptr ? settings_from(*settings) : AttentionSettings{},
              Settings(kOp, options));
  });
}
