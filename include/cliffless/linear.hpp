#pragma once

#include <cliffless/activation.hpp>
#include <cliffless/export.hpp>
#include <cliffless/options.hpp>
#include <cliffless/view.hpp>
#include <cstdint>
#include <memory>
#include <optional>

namespace cliffless {

/// Weights of shape (N, K) or (E, N, K), laid out for this CPU or for a device in their own type.
/// The contents never change, copies share them, and any number of threads may use them at once.
/// The last copy frees them.
class CLIFFLESS_API PackedMatrix {
 public:
  struct Storage;

  explicit PackedMatrix(std::shared_ptr<const Storage> storage);

  DType dtype() const;
  Dims shape() const;
  Device device() const;
  /// The memory that the weights take.
  std::int64_t bytes() const;
  const Storage& storage() const;

 private:
  std::shared_ptr<const Storage> storage_;
};

/// Copies f32, f16, bf16 or quantized weights of shape (N, K), to the options' queue or device.
/// Nothing is lost. They may be a stack of experts (E, N, K), which takes one
/// allocation.
CLIFFLESS_API PackedMatrix pack(const View& w, const Options& options = {});

/// Writes back the bytes that were packed. `w` is in host memory, with the shape and type of
/// `packed`.
CLIFFLESS_API void unpack(const PackedMatrix& packed, const MutableView& w,
                          const Options& options = {});

/// Y = X·Wᵀ + bias, for X of shape (..., K), W (N, K), bias (N) and Y (..., N). W may be a
/// QuantizedMatrix, which is never expanded whole.
CLIFFLESS_API void linear(const View& x, const View& w, const MutableView& y,
                          const std::optional<View>& bias = {}, const Options& options = {});

/// The same on packed weights, where on the CPU a row of X gives the same bits in any batch when
/// strict.
CLIFFLESS_API void linear(const View& x, const PackedMatrix& w, const MutableView& y,
                          const std::optional<View>& bias = {}, const Options& options = {});

/// Weights as an argument: plain, quantized or packed. It owns nothing.
struct Weights {
  Weights(const View& unpacked) : view(unpacked) {}
  Weights(const MutableView& unpacked) : view(unpacked) {}
  CLIFFLESS_API Weights(const PackedMatrix& matrix);

  View view;
  const PackedMatrix::Storage* packed = nullptr;
};

/// Y = activation(X·Wᵀ + bias), or with a gate of W's shape, activation(X·gateᵀ) * (X·Wᵀ + bias).
/// Only Y is rounded, and on the CPU it is one pass.
CLIFFLESS_API void linear(const View& x, const Weights& w, const MutableView& y,
                          const std::optional<View>& bias, Activation activation,
                          const std::optional<Weights>& gate, const Options& options = {});

/// That `linear` for each slot of each token, on the expert that `ids` names. W and the gate are
/// (E, N, K), bias is (E, N), `ids` is (T, slots) of any integer type, X is (T, K) or (T, slots,
/// K), and Y is (T, slots, N). An id of -1 gives zeros. Any other that is no expert's is an error,
/// or gives NaNs if `ids` is on a device. On the CPU, when strict, a token's bits do not depend on
/// the other tokens.
CLIFFLESS_API void grouped_linear(const View& x, const Weights& w, const View& ids,
                                  const MutableView& y, const std::optional<View>& bias = {},
                                  Activation activation = Activation::none,
                                  const std::optional<Weights>& gate = {},
                                  const Options& options = {});

/// The shape of Y for operands of these shapes.
CLIFFLESS_API Dims linear_shape(const Dims& x, const Dims& w);
CLIFFLESS_API Dims grouped_linear_shape(const Dims& x, const Dims& w, const Dims& ids);

}  // namespace cliffless
