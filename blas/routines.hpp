// The BLAS routines, once for every type, interface and width of integer.
#pragma once

#include <cliffless/dtype.hpp>
#include <complex>
#include <cstdint>

namespace cliffless::blas {

using Index = std::int64_t;
using Scalar = std::complex<double>;

/// CBLAS's numbers. Anything else is a bad argument.
enum Flag : int { kRowMajor = 101, kColumnMajor, kPlain = 111, kTransposed, kAdjoint, kConjugate };

/// How a routine was called.
struct Entry {
  /// "sgemm".
  const char* name;
  bool cblas;
  /// Its integers have 64 bits.
  bool wide;
  /// Of A and B. With bf16, C is f32.
  DType dtype;
  bool three_m = false;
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

void gemm(const Entry& entry, const Gemm& call) noexcept;
void gemv(const Entry& entry, const Gemv& call) noexcept;

/// Passes a checked bf16 product on, if the CPU has AMX and the next BLAS has the routine.
bool host_takes(const Entry& entry, const Gemm& call);

/// Tells the process's own handler, or failing that stderr, which of the routine's arguments is
/// bad.
void report(const Entry& entry, int position);

/// For what a BLAS has no way to report. Returning would leave a wrong result.
[[noreturn]] void give_up(const Entry& entry, const char* cause);

}  // namespace cliffless::blas
