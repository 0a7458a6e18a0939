// cuBLASLt's matmul, in plain loops. It refuses what the manual does not promise.
#include <complex>
#include <cstring>

#include "driver.hpp"
#include "threads.hpp"

namespace emulated {
namespace {

constexpr Status kInvalidValue = 7;

/// A descriptor's words are its attributes, and then these.
enum { kType = 32, kRows, kColumns, kPitch, kCompute };

std::int64_t get(const Descriptor& descriptor, int name) {
  return static_cast<std::int64_t>(descriptor.words[name]);
}

Status set(Descriptor* descriptor, int name, const void* value, Size bytes, bool is_wide) {
  if (bytes != (is_wide ? 8 : 4)) return kInvalidValue;
  std::memcpy(&descriptor->words[name], value, bytes);
  return 0;
}

int size_of(std::int64_t type) {
  return type == C_64F ? 16 : type == R_64F || type == C_32F ? 8 : type == R_32F ? 4 : 2;
}

struct Matrix {
  Descriptor layout;
  std::int64_t operation;
  const void* data;

  std::int64_t rows() const { return get(layout, operation == OP_N ? kRows : kColumns); }
  std::int64_t columns() const { return get(layout, operation == OP_N ? kColumns : kRows); }
  bool is_16_bits() const { return size_of(get(layout, kType)) == 2; }

  template <class T>
  T* at(std::int64_t batch, std::int64_t i, std::int64_t j) const {
    if (operation != OP_N) std::swap(i, j);
    return static_cast<T*>(const_cast<void*>(data)) +
           batch * get(layout, LAYOUT_STRIDED_BATCH_OFFSET) + i + j * get(layout, kPitch);
  }

  template <class T>
  T load(std::int64_t batch, std::int64_t i, std::int64_t j) const {
    if (is_16_bits()) return widen(*at<std::uint16_t>(batch, i, j), get(layout, kType) == R_16BF);
    if constexpr (!std::is_floating_point_v<T>) {
      if (operation == OP_C) return std::conj(*at<T>(batch, i, j));
    }
    return *at<T>(batch, i, j);
  }

  template <class T>
  void store(std::int64_t batch, std::int64_t i, std::int64_t j, T value) const {
    if (!is_16_bits()) return void(*at<T>(batch, i, j) = value);
    *at<std::uint16_t>(batch, i, j) = narrow(std::real(value), get(layout, kType) == R_16BF);
  }
};

template <class T>
Status multiply(Object stream, const void* alpha_at, const Matrix& a, const Matrix& b,
                const void* beta_at, const Matrix& c, const void* bias) {
  return enqueue(stream, [=, alpha = *static_cast<const T*>(alpha_at),
                          beta = *static_cast<const T*>(beta_at)] {
    for (std::int64_t batch = 0; batch < get(c.layout, LAYOUT_BATCH_COUNT); ++batch) {
      for (std::int64_t j = 0; j < c.columns(); ++j) {
        for (std::int64_t i = 0; i < c.rows(); ++i) {
          T sum = 0;
          for (std::int64_t k = 0; k < a.columns(); ++k)
            sum += a.load<T>(batch, i, k) * b.load<T>(batch, k, j);
          sum *= alpha;
          if (beta != T(0)) sum += beta * c.load<T>(batch, i, j);
          if (bias != nullptr) sum += Matrix{c.layout, OP_N, bias}.load<T>(0, i, 0);
          c.store(batch, i, j, sum);
        }
      }
    }
    return 0;
  });
}

bool is_aligned(const Matrix& x, std::uint64_t bytes) {
  const auto steps = get(x.layout, kPitch) | get(x.layout, LAYOUT_STRIDED_BATCH_OFFSET);
  return (reinterpret_cast<std::uintptr_t>(x.data) | steps * size_of(get(x.layout, kType))) %
             bytes ==
         0;
}

}  // namespace

extern "C" {

Status cublasLtCreate(Object* handle) {
  *handle = reinterpret_cast<Object>(&cublasLtCreate);
  return 0;
}

Status cublasLtMatrixLayoutInit_internal(Descriptor* layout, Size /*size*/, int type,
                                         std::uint64_t rows, std::uint64_t columns,
                                         std::uint64_t pitch) {
  *layout = {};
  const std::uint64_t given[] = {static_cast<std::uint64_t>(type), rows, columns, pitch};
  std::memcpy(layout->words + kType, given, sizeof given);
  return pitch >= rows ? 0 : kInvalidValue;
}
Status cublasLtMatmulDescInit_internal(Descriptor* product, Size /*size*/, int compute, int scale) {
  *product = {};
  product->words[kCompute] = compute;
  product->words[kType] = scale;
  return 0;
}
Status cublasLtMatmulPreferenceInit_internal(Descriptor* wishes, Size /*size*/) {
  *wishes = {};
  return 0;
}

Status cublasLtMatrixLayoutSetAttribute(Descriptor* layout, int name, const void* value,
                                        Size bytes) {
  return set(layout, name, value, bytes, name == LAYOUT_STRIDED_BATCH_OFFSET);
}
Status cublasLtMatmulDescSetAttribute(Descriptor* product, int name, const void* value,
                                      Size bytes) {
  return set(product, name, value, bytes, name == DESC_BIAS_POINTER);
}
Status cublasLtMatmulPreferenceSetAttribute(Descriptor* wishes, int name, const void* value,
                                            Size bytes) {
  return set(wishes, name, value, bytes,
             name == PREF_MAX_WORKSPACE_BYTES || name == PREF_IMPL_MASK);
}

/// Its one algorithm needs all the alignment that it is promised, and some workspace if K is long.
/// There is none for a C that is aligned to less than 4 bytes. As a fourth choice, it is then
/// refused.
Status cublasLtMatmulAlgoGetHeuristic(Object /*handle*/, const Descriptor* product,
                                      const Descriptor* a, const Descriptor* b, const Descriptor* c,
                                      const Descriptor* /*d*/, const Descriptor* wishes, int most,
                                      Algorithm* offered, int* count) {
  const std::int64_t type = get(*a, kType);
  const std::int64_t scale = size_of(type) == 2 ? R_32F : type;
  if (get(*b, kType) != type || (get(*c, kType) != type && get(*c, kType) != scale) ||
      get(*product, kType) != scale ||
      get(*product, kCompute) != (type == R_64F || type == C_64F ? COMPUTE_64F : COMPUTE_32F))
    std::abort();
  *count = get(*wishes, PREF_MIN_ALIGNMENT_D_BYTES) >= 4 ? 1 : 0;
  *offered = {};
  std::memcpy(offered->words, wishes->words + PREF_MIN_ALIGNMENT_A_BYTES,
              4 * sizeof(std::uint64_t));
  offered->words[4] = most;
  offered->workspace = Matrix{*a, get(*product, DESC_TRANSA), nullptr}.columns() >= 64 ? 1000 : 0;
  return *count == 1 ? 0 : STATUS_NOT_SUPPORTED;
}

Status cublasLtMatmul(Object /*handle*/, const Descriptor* product, const void* alpha,
                      const void* a_data, const Descriptor* a_layout, const void* b_data,
                      const Descriptor* b_layout, const void* beta, const void* c_data,
                      const Descriptor* c_layout, void* d_data, const Descriptor* /*d_layout*/,
                      const Algorithm* algorithm, void* workspace, Size workspace_bytes,
                      Object stream) {
  const Matrix a{*a_layout, get(*product, DESC_TRANSA), a_data};
  const Matrix b{*b_layout, get(*product, DESC_TRANSB), b_data};
  const Matrix c{*c_layout, OP_N, d_data};
  if (c_data != d_data || a.rows() != c.rows() || b.columns() != c.columns() ||
      a.columns() != b.rows() || !is_aligned(a, algorithm->words[0]) ||
      !is_aligned(b, algorithm->words[1]) || !is_aligned(c, algorithm->words[3]) ||
      reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0)
    std::abort();
  if (algorithm->words[4] == 4) return STATUS_NOT_SUPPORTED;
  if (workspace_bytes > 0)
    enqueue(stream, [=] { return std::memset(workspace, -1, workspace_bytes), 0; });
  const void* bias = nullptr;
  if (get(*product, DESC_EPILOGUE) == EPILOGUE_BIAS)
    std::memcpy(&bias, product->words + DESC_BIAS_POINTER, sizeof bias);
  if (reinterpret_cast<std::uintptr_t>(bias) % 16 != 0) std::abort();
  const std::int64_t scale = get(*product, kType);
  return (scale == R_32F   ? multiply<float>
          : scale == R_64F ? multiply<double>
          : scale == C_32F ? multiply<std::complex<float>>
                           : multiply<std::complex<double>>)(stream, alpha, a, b, beta, c, bias);
}
}

}  // namespace emulated
