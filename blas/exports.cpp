// The symbols: each routine under the names of the reference, of OpenBLAS, of MKL, and of the
// OpenBLAS in NumPy's and SciPy's wheels.
#include <cliffless/export.hpp>

#include "routines.hpp"

namespace cliffless::blas {
namespace {

using C64 = std::complex<float>;
using C128 = std::complex<double>;

/// Fortran also passes each character's length, which C callers often leave out.
int op_of(const char* letter) {
  switch (*letter | 0x20) {
    case 'n':
      return kPlain;
    case 't':
      return kTransposed;
    case 'c':
      return kAdjoint;
    default:
      return 0;
  }
}

/// CBLAS takes a real scalar by value, and a complex one by address.
Scalar scalar(double x) { return x; }
template <class T>
Scalar scalar(const T* x) {
  return *x;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parts of names.
#define CLIFFLESS_ALIAS(name, of) [[gnu::alias(#of), gnu::nothrow]] CLIFFLESS_API decltype(of) name

#define CLIFFLESS_FORTRAN_GEMM(symbol, name, Int, T, type, three_m)                         \
  CLIFFLESS_API void symbol(const char* op_a, const char* op_b, const Int* m, const Int* n, \
                            const Int* k, const T* alpha, const void* a, const Int* lda,    \
                            const void* b, const Int* ldb, const T* beta, void* c,          \
                            const Int* ldc) {                                               \
    gemm({#name, false, sizeof(Int) == 8, DType::type, three_m}, {kColumnMajor,             \
                                                                  op_of(op_a),              \
                                                                  op_of(op_b),              \
                                                                  *m,                       \
                                                                  *n,                       \
                                                                  *k,                       \
                                                                  scalar(alpha),            \
                                                                  {a, *lda},                \
                                                                  {b, *ldb},                \
                                                                  scalar(beta),             \
                                                                  {c, *ldc}});              \
  }

#define CLIFFLESS_FORTRAN_GEMV(symbol, name, Int, T, type, three_m)                        \
  CLIFFLESS_API void symbol(const char* op, const Int* m, const Int* n, const T* alpha,    \
                            const void* a, const Int* lda, const void* x, const Int* incx, \
                            const T* beta, void* y, const Int* incy) {                     \
    gemv({#name, false, sizeof(Int) == 8, DType::type}, {kColumnMajor,                     \
                                                         op_of(op),                        \
                                                         *m,                               \
                                                         *n,                               \
                                                         scalar(alpha),                    \
                                                         {a, *lda},                        \
                                                         {x, *incx},                       \
                                                         scalar(beta),                     \
                                                         {y, *incy}});                     \
  }

#define CLIFFLESS_C_GEMM(symbol, name, Int, T, type, three_m)                                      \
  CLIFFLESS_API void symbol(int layout, int op_a, int op_b, Int m, Int n, Int k, T alpha,          \
                            const void* a, Int lda, const void* b, Int ldb, T beta, void* c,       \
                            Int ldc) {                                                             \
    gemm(                                                                                          \
        {#name, true, sizeof(Int) == 8, DType::type, three_m},                                     \
        {layout, op_a, op_b, m, n, k, scalar(alpha), {a, lda}, {b, ldb}, scalar(beta), {c, ldc}}); \
  }

#define CLIFFLESS_C_BATCH(symbol, name, Int, T, type, three_m)                                 \
  CLIFFLESS_API void symbol(int layout, int op_a, int op_b, Int m, Int n, Int k, T alpha,      \
                            const void* a, Int lda, Int a_stride, const void* b, Int ldb,      \
                            Int b_stride, T beta, void* c, Int ldc, Int c_stride, Int count) { \
    gemm({#name, true, sizeof(Int) == 8, DType::type}, {layout,                                \
                                                        op_a,                                  \
                                                        op_b,                                  \
                                                        m,                                     \
                                                        n,                                     \
                                                        k,                                     \
                                                        scalar(alpha),                         \
                                                        {a, lda, a_stride},                    \
                                                        {b, ldb, b_stride},                    \
                                                        scalar(beta),                          \
                                                        {c, ldc, c_stride},                    \
                                                        true,                                  \
                                                        count});                               \
  }

#define CLIFFLESS_C_GEMV(symbol, name, Int, T, type, three_m)                                  \
  CLIFFLESS_API void symbol(int layout, int op, Int m, Int n, T alpha, const void* a, Int lda, \
                            const void* x, Int incx, T beta, void* y, Int incy) {              \
    gemv({#name, true, sizeof(Int) == 8, DType::type},                                         \
         {layout, op, m, n, scalar(alpha), {a, lda}, {x, incx}, scalar(beta), {y, incy}});     \
  }

#define CLIFFLESS_FORTRAN(form, name, ...)                               \
  CLIFFLESS_FORTRAN_##form(name##_, name, std::int32_t, __VA_ARGS__);    \
  CLIFFLESS_FORTRAN_##form(name##_64_, name, std::int64_t, __VA_ARGS__); \
  CLIFFLESS_ALIAS(name##_64, name##_64_);                                \
  CLIFFLESS_ALIAS(scipy_##name##_, name##_);                             \
  CLIFFLESS_ALIAS(scipy_##name##_64_, name##_64_)

#define CLIFFLESS_C(form, name, ...)                                      \
  CLIFFLESS_C_##form(cblas_##name, name, std::int32_t, __VA_ARGS__);      \
  CLIFFLESS_C_##form(cblas_##name##_64, name, std::int64_t, __VA_ARGS__); \
  CLIFFLESS_ALIAS(cblas_##name##64_, cblas_##name##_64);                  \
  CLIFFLESS_ALIAS(scipy_cblas_##name, cblas_##name);                      \
  CLIFFLESS_ALIAS(scipy_cblas_##name##64_, cblas_##name##_64)

#define CLIFFLESS_ROUTINES(letter, T, Passed, type)      \
  CLIFFLESS_FORTRAN(GEMM, letter##gemm, T, type, false); \
  CLIFFLESS_FORTRAN(GEMV, letter##gemv, T, type, false); \
  CLIFFLESS_C(GEMM, letter##gemm, Passed, type, false);  \
  CLIFFLESS_C(GEMV, letter##gemv, Passed, type, false);  \
  CLIFFLESS_C(BATCH, letter##gemm_batch_strided, Passed, type, false)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
CLIFFLESS_ROUTINES(s, float, float, f32);
CLIFFLESS_ROUTINES(d, double, double, f64);
CLIFFLESS_ROUTINES(c, C64, const C64*, c64);
CLIFFLESS_ROUTINES(z, C128, const C128*, c128);
CLIFFLESS_FORTRAN(GEMM, cgemm3m, C64, c64, true);
CLIFFLESS_FORTRAN(GEMM, zgemm3m, C128, c128, true);
CLIFFLESS_C(GEMM, cgemm3m, const C64*, c64, true);
CLIFFLESS_C(GEMM, zgemm3m, const C128*, c128, true);
CLIFFLESS_FORTRAN(GEMM, sbgemm, float, bf16, false);
CLIFFLESS_C(GEMM, sbgemm, float, bf16, false);
}

}  // namespace cliffless::blas
