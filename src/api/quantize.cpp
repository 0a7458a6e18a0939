#include <cliffless/quantized.hpp>
#include <cmath>
#include <vector>

#include "api/checks.hpp"
#include "api/placement.hpp"
#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "core/text.hpp"
#include "formats/codec.hpp"
#include "platform/parallel.hpp"

namespace cliffless {
namespace {

constexpr Index kStretch = 2048;

/// Part of one row, in both forms.
struct Stretch {
  Index row;
  Index first;
  Index count;
  std::byte* weights;
  std::byte* blocks;
};

/// Checks the arguments, and visits every stretch of every row.
void for_each_stretch(const char* op, const View& w, const View& blocks, bool writes_blocks,
                      const Options& options, FunctionRef<void(const Stretch&)> visit) {
  const Named real{op, "w", w};
  const Named quantized{op, "the blocks", blocks};
  check_view(real);
  if (!is_quantized(blocks.dtype)) refuse(op, ": ", blocks.dtype, " is not a quantized format");
  check_weights(quantized);
  check_on_host(real);
  check_on_host(quantized);
  if (asks_for_device(options)) refuse(op, ": it runs on the CPU alone");
  if (w.shape != blocks.shape)
    refuse(op, ": w has shape ", w.shape, ", but the blocks have ", blocks.shape);
  if (!options.plan.empty()) refuse(op, ": it has one kernel, so it takes no plan");
  const int threads = allowed_threads(op, options);
  if (is_empty(w.shape)) return;
  check_distinct(writes_blocks ? quantized : real);
  check_apart(real, quantized);

  const int last = w.rank() - 1;
  const Index per_row = ceil_div(w.shape[last], kStretch);
  Index total = per_row;
  for (int axis = 0; axis < last; ++axis) total *= w.shape[axis];
  constexpr Index kEach = 16;
  parallel_for({options.executor}, ceil_div(total, kEach), threads, [&](Index task) {
    for (Index index = task * kEach; index < lesser(total, (task + 1) * kEach); ++index) {
      const Index first = index % per_row * kStretch;
      Index in_w = first * w.strides[last];
      Index in_blocks = first;
      for (Index axis = last - 1, rest = index / per_row; axis >= 0; rest /= w.shape[axis--]) {
        in_w += rest % w.shape[axis] * w.strides[axis];
        in_blocks += rest % w.shape[axis] * blocks.strides[axis];
      }
      const auto at = [](const View& view, Index offset) {
        return static_cast<std::byte*>(const_cast<void*>(view.data)) + bytes_of(view.dtype, offset);
      };
      visit({index / per_row, first, lesser(w.shape[last] - first, kStretch), at(w, in_w),
             at(blocks, in_blocks)});
    }
  });
}

bool scales_are_finite(DType format, const std::byte* blocks, Index count) {
  const formats::Layout layout = formats::layout_of(format);
  const Index halves = format == DType::mxfp4 ? 0 : format == DType::iq4_xs ? 1 : layout.heads;
  for (Index at = 0; at < bytes_of(format, count); at += size_of(format)) {
    for (Index head = 0; head < halves; ++head) {
      if (!std::isfinite(widen(read_as<Float16>(blocks + at + layout.heads_at + 2 * head))))
        return false;
    }
  }
  return true;
}

/// With no gaps, and as formats::QuantizeRow wants it.
std::vector<float> normalized(const View& importance, const Dims& weights) {
  const Named named{"quantize", "importance", importance};
  check_view(named);
  check_on_host(named);
  const Index k = weights.empty() ? 0 : weights.back();
  if (!is_real(importance.dtype))
    refuse("quantize: importance has type ", importance.dtype, ", which is not real");
  if (importance.shape != Dims{k} &&
      (weights.size() != 3 || importance.shape != Dims{weights[0], k})) {
    refuse("quantize: importance has shape ", importance.shape, ", but w ", weights,
           " needs (K,), or (E, K) for a stack of experts");
  }
  const Index rows = importance.rank() == 2 ? importance.shape[0] : 1;
  std::vector<double> row(k);
  std::vector<float> all;
  for (Index expert = 0; expert < rows; ++expert) {
    double most = 0;
    visit_real(importance.dtype, [&]<class T>(T) {
      const T* first = static_cast<const T*>(importance.data) + expert * importance.strides[0];
      for (Index i = 0; i < k; ++i) {
        row[i] = convert_scalar<double>(read_as<T>(first + i * importance.strides.back()));
        if (!std::isfinite(row[i]) || row[i] < 0)
          refuse("quantize: importance is ", row[i], " for column ", i,
                 "; it must be finite, and not negative");
        most = std::max(most, row[i]);
      }
    });
    // A column that no sample reached still counts a little.
    for (const double each : row)
      all.push_back(most == 0 ? 1 : static_cast<float>(std::max(each / most, 1e-9)));
  }
  return all;
}

void quantize_with(const View& w, const MutableView& blocks, const std::vector<float>& importance,
                   const Options& options) {
  formats::QuantizeRow* encode = formats::quantizer_for(blocks.dtype);
  if (encode == nullptr) {
    std::string written;
    for (int i = 0; i < kDTypes; ++i) {
      const auto each = static_cast<DType>(i);
      if (formats::quantizer_for(each) != nullptr) written += concat(' ', each);
    }
    refuse("quantize: cliffless cannot write ", blocks.dtype, "; use one of", written);
  }
  // Other formats' scales overflow first, or have the range of f32.
  const float limit = blocks.dtype == DType::nvfp4 ? 6 * 448 : 1e12F;
  for_each_stretch("quantize", w, blocks, true, options, [&](const Stretch& stretch) {
    float row[kStretch];
    bool usable = true;
    visit_real(w.dtype, [&]<class T>(T) {
      for (Index i = 0; i < stretch.count; ++i) {
        row[i] = convert_scalar<float>(
            read_as<T>(reinterpret_cast<const T*>(stretch.weights) + i * w.strides.back()));
        usable &= std::abs(row[i]) <= limit;
      }
    });
    const Index k = w.shape.back();
    const Index expert = std::ssize(importance) > k ? stretch.row / w.shape[1] : 0;
    if (usable)
      encode(row, importance.empty() ? nullptr : &importance[expert * k + stretch.first],
             stretch.count, stretch.blocks);
    if (!usable || !scales_are_finite(blocks.dtype, stretch.blocks, stretch.count)) {
      refuse("quantize: row ", stretch.row, " of w ", w.shape,
             " has a NaN, an infinity, or a weight too large for ", blocks.dtype);
    }
  });
}

}  // namespace

std::int64_t quantized_bytes(DType format, const Dims& shape) {
  if (!is_quantized(format)) refuse(format, " is not a quantized format");
  check_weights({"quantize", "w", View(&format, format, shape)});
  Index count = 1;
  for (const Index extent : shape) count *= is_empty(shape) ? 0 : extent;
  return bytes_of(format, count);
}

void quantize(const View& w, const MutableView& blocks, const Options& options) {
  quantize_with(w, blocks, {}, options);
}

void quantize(const View& w, const MutableView& blocks, const View& importance,
              const Options& options) {
  quantize_with(w, blocks, normalized(importance, w.shape), options);
}

void dequantize(const View& blocks, const MutableView& w, const Options& options) {
  for_each_stretch("dequantize", w, blocks, false, options, [&](const Stretch& stretch) {
    float row[kStretch];
    formats::dequantize_row(blocks.dtype, stretch.blocks, stretch.count, row);
    visit_real(w.dtype, [&]<class T>(T) {
      for (Index i = 0; i < stretch.count; ++i) {
        write_as(reinterpret_cast<T*>(stretch.weights) + i * w.strides.back(),
                 convert_scalar<T>(row[i]));
      }
    });
  });
}

}  // namespace cliffless
