// The BLAS routines, once for every type, interface and width of integer.
#pragma once

#include <atomic>
#include <cliffless/dtype.hpp>
#include <complex>
#include <cstdint>

#include "core/factor.hpp"
#include "core/function_ref.hpp"

namespace cliffless::blas {

using Index = std::int64_t;

/// Alpha or beta. It goes by the bits of a subnormal, which the caller's floating-point mode may
/// take for zero in a conversion or a comparison.
struct Scalar : std::complex<double> {
  Scalar(double x) : complex(x) {}
  Scalar(float x) : complex(widened(x)) {}
  Scalar(std::complex<double> z) : complex(z) {}
  Scalar(std::complex<float> z) : complex(widened(z.real()), widened(z.imag())) {}

  bool is_zero() const { return cliffless::is_zero(real()) && cliffless::is_zero(imag()); }

 private:
  static double widened(float x) {
    const auto bits = std::bit_cast<std::int32_t>(x);
    if ((bits & 0x7F800000) != 0) return x;
    return (bits & 0x007FFFFF) * (bits < 0 ? -0x1p-149 : 0x1p-149);
  }
};

/// CBLAS's numbers. Anything else is a bad argument.
enum Flag : int { kRowMajor = 101, kColumnMajor, kPlain = 111, kTransposed, kAdjoint, kConjugate };
enum Triangle : int { kUpper = 121, kLower };

/// The names under which a library has its routines.
struct Names {
  /// With the prefix of NumPy's and SciPy's wheels.
  bool wheel;
  /// Its integers have 64 bits.
  bool wide;
};

enum class Variant : std::uint8_t { plain, three_m, hermitian };

/// One exported function.
struct Entry {
  /// "scipy_cblas_sgemm64_".
  const char* symbol;
  /// "sgemm".
  const char* name;
  bool cblas;
  Names names;
  /// Of A and B. With bf16 or f16, C is f32.
  DType dtype;
  Variant variant = Variant::plain;
  /// The host's function of the same name, once it has been found.
  mutable std::atomic<void*> in_host = nullptr;
};

struct Stored {
  const void* data;
  Index leading;
  /// From one matrix of a batch to the next.
  Index stride = 0;
};

struct Gemm {
  int layout;
  int op_a;
  int op_b;
  Index m;
  Index n;
  Index k;
  Scalar alpha;
  Stored a;
  Stored b;
  Scalar beta;
  Stored c;
  bool batched = false;
  Index count = 1;
};

/// A vector's increment stands as its `leading`.
struct Gemv {
  int layout;
  int op;
  Index m;
  Index n;
  Scalar alpha;
  Stored a;
  Stored x;
  Scalar beta;
  Stored y;
};

/// One triangle of C = alpha·op(A)·op(A)ᵀ + beta·C, or for herk with op(A)ᴴ.
struct Syrk {
  int layout;
  int triangle;
  int op;
  Index n;
  Index k;
  Scalar alpha;
  Stored a;
  Scalar beta;
  Stored c;
};

/// Groups of products of one shape each. The `data` of a group's operands are the lists of
/// pointers of the whole call, and its `count` says how many of those are the group's.
struct GemmGroups {
  Index count;
  FunctionRef<Gemm(Index)> group;
};

void compute(const Entry& entry, const Gemm& call) noexcept;
void compute(const Entry& entry, const Gemv& call) noexcept;
void compute(const Entry& entry, const Syrk& call) noexcept;
void compute(const Entry& entry, const GemmGroups& call) noexcept;

/// Tells the process's own handler, or failing that stderr, which of the routine's arguments is
/// bad.
void report(const Entry& entry, int position);

/// For what a BLAS has no way to report. Returning would leave a wrong result.
[[noreturn]] void give_up(const char* routine, const char* cause);

}  // namespace cliffless::blas
