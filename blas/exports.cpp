// The symbols: each routine under the names of the reference, of OpenBLAS, of MKL, and of the
// OpenBLAS in NumPy's and SciPy's wheels.
#include <cliffless/export.hpp>

#include "choice.hpp"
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

int triangle_of(const char* letter) {
  return (*letter | 0x20) == 'u' ? kUpper : (*letter | 0x20) == 'l' ? kLower : 0;
}

/// CBLAS takes a real scalar by value, and a complex one by address.
Scalar scalar(std::floating_point auto x) { return x; }
template <class T>
Scalar scalar(const T* x) {
  return *x;
}

/// Computes the call, or gives its arguments as they came to the host's function of the same name.
template <class Call, class... Arguments>
void serve(const Entry& entry, const void* caller, const Call& call, Arguments... arguments) {
  void* host = passed_back(entry, work_of(call), caller);
  if (host != nullptr) return reinterpret_cast<void (*)(Arguments...)>(host)(arguments...);
  compute(entry, call);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parts of names.
// Each form defines `symbol`, with integers Int and scalars T. The rest are the Entry's members.
#define CLIFFLESS_ENTRY(symbol, ...)                  \
  static constinit Entry entry{#symbol, __VA_ARGS__}; \
  const void* caller = __builtin_return_address(0)

#define CLIFFLESS_FORTRAN_GEMM(symbol, Int, T, ...)                                         \
  CLIFFLESS_API void symbol(const char* op_a, const char* op_b, const Int* m, const Int* n, \
                            const Int* k, const T* alpha, const void* a, const Int* lda,    \
                            const void* b, const Int* ldb, const T* beta, void* c,          \
                            const Int* ldc) {                                               \
    CLIFFLESS_ENTRY(symbol, __VA_ARGS__);                                                   \
    const Gemm call{kColumnMajor, op_of(op_a), op_of(op_b), *m,    *n,       *k,            \
                    *alpha,       {a, *lda},   {b, *ldb},   *beta, {c, *ldc}};              \
    serve(entry, caller, call, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);   \
  }

#define CLIFFLESS_FORTRAN_GEMV(symbol, Int, T, ...)                                        \
  CLIFFLESS_API void symbol(const char* op, const Int* m, const Int* n, const T* alpha,    \
                            const void* a, const Int* lda, const void* x, const Int* incx, \
                            const T* beta, void* y, const Int* incy) {                     \
    CLIFFLESS_ENTRY(symbol, __VA_ARGS__);                                                  \
    const Gemv call{kColumnMajor, op_of(op),  *m,    *n,        *alpha,                    \
                    {a, *lda},    {x, *incx}, *beta, {y, *incy}};                          \
    serve(entry, caller, call, op, m, n, alpha, a, lda, x, incx, beta, y, incy);           \
  }

#define CLIFFLESS_FORTRAN_SYRK(symbol, Int, T, ...)                                                \
  CLIFFLESS_API void symbol(const char* triangle, const char* op, const Int* n, const Int* k,      \
                            const T* alpha, const void* a, const Int* lda, const T* beta, void* c, \
                            const Int* ldc) {                                                      \
    CLIFFLESS_ENTRY(symbol, __VA_ARGS__);                                                          \
    const Syrk call{                                                                               \
        kColumnMajor, triangle_of(triangle), op_of(op), *n, *k, *alpha, {a, *lda}, *beta,          \
        {c, *ldc}};                                                                                \
    serve(entry, caller, call, triangle, op, n, k, alpha, a, lda, beta, c, ldc);                   \
  }

#define CLIFFLESS_C_GEMM(symbol, Int, T, ...)                                                     \
  CLIFFLESS_API void symbol(int layout, int op_a, int op_b, Int m, Int n, Int k, T alpha,         \
                            const void* a, Int lda, const void* b, Int ldb, T beta, void* c,      \
                            Int ldc) {                                                            \
    CLIFFLESS_ENTRY(symbol, __VA_ARGS__);                                                         \
    const Gemm call{layout,   op_a,     op_b,         m,       n, k, scalar(alpha),               \
                    {a, lda}, {b, ldb}, scalar(beta), {c, ldc}};                                  \
    serve(entry, caller, call, layout, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc); \
  }

#define CLIFFLESS_C_GEMV(symbol, Int, T, ...)                                                  \
  CLIFFLESS_API void symbol(int layout, int op, Int m, Int n, T alpha, const void* a, Int lda, \
                            const void* x, Int incx, T beta, void* y, Int incy) {              \
    CLIFFLESS_ENTRY(symbol, __VA_ARGS__);                                                      \
    const Gemv call{                                                                           \
        layout, op, m, n, scalar(alpha), {a, lda}, {x, incx}, scalar(beta), {y, incy}};        \
    serve(entry, caller, call, layout, op, m, n, alpha, a, lda, x, incx, beta, y, incy);       \
  }

#define CLIFFLESS_C_SYRK(symbol, Int, T, ...)                                                     \
  CLIFFLESS_API void symbol(int layout, int triangle, int op, Int n, Int k, T alpha,              \
                            const void* a, Int lda, T beta, void* c, Int ldc) {                   \
    CLIFFLESS_ENTRY(symbol, __VA_ARGS__);                                                         \
    const Syrk call{layout, triangle, op, n, k, scalar(alpha), {a, lda}, scalar(beta), {c, ldc}}; \
    serve(entry, caller, call, layout, triangle, op, n, k, alpha, a, lda, beta, c, ldc);          \
  }

// Batches are never passed back.
#define CLIFFLESS_C_STRIDED(symbol, Int, T, ...)                                               \
  CLIFFLESS_API void symbol(int layout, int op_a, int op_b, Int m, Int n, Int k, T alpha,      \
                            const void* a, Int lda, Int a_stride, const void* b, Int ldb,      \
                            Int b_stride, T beta, void* c, Int ldc, Int c_stride, Int count) { \
    static constinit Entry entry{#symbol, __VA_ARGS__};                                        \
    compute(entry, Gemm{layout,                                                                \
                        op_a,                                                                  \
                        op_b,                                                                  \
                        m,                                                                     \
                        n,                                                                     \
                        k,                                                                     \
                        scalar(alpha),                                                         \
                        {a, lda, a_stride},                                                    \
                        {b, ldb, b_stride},                                                    \
                        scalar(beta),                                                          \
                        {c, ldc, c_stride},                                                    \
                        true,                                                                  \
                        count});                                                               \
  }

#define CLIFFLESS_C_GROUPS(symbol, Int, T, ...)                                                    \
  CLIFFLESS_API void symbol(int layout, const int* op_a, const int* op_b, const Int* m,            \
                            const Int* n, const Int* k, const T* alpha, const void* a,             \
                            const Int* lda, const void* b, const Int* ldb, const T* beta, void* c, \
                            const Int* ldc, Int groups, const Int* sizes) {                        \
    static constinit Entry entry{#symbol, __VA_ARGS__};                                            \
    const auto group = [&](Index i) {                                                              \
      return Gemm{layout,      op_a[i],     op_b[i], m[i],        n[i],  k[i],    alpha[i],        \
                  {a, lda[i]}, {b, ldb[i]}, beta[i], {c, ldc[i]}, false, sizes[i]};                \
    };                                                                                             \
    compute(entry, GemmGroups{groups, group});                                                     \
  }

#define CLIFFLESS_ALIAS(name, of) [[gnu::alias(#of), gnu::nothrow]] CLIFFLESS_API decltype(of) name

#define CLIFFLESS_FORTRAN(form, name, T, ...)                                                      \
  CLIFFLESS_FORTRAN_##form(name##_, std::int32_t, T, #name, false, {false, false}, __VA_ARGS__);   \
  CLIFFLESS_FORTRAN_##form(name##_64_, std::int64_t, T, #name, false, {false, true}, __VA_ARGS__); \
  CLIFFLESS_FORTRAN_##form(scipy_##name##_, std::int32_t, T, #name, false, {true, false},          \
                           __VA_ARGS__);                                                           \
  CLIFFLESS_FORTRAN_##form(scipy_##name##_64_, std::int64_t, T, #name, false, {true, true},        \
                           __VA_ARGS__);                                                           \
  CLIFFLESS_ALIAS(name##_64, name##_64_)

#define CLIFFLESS_C(form, name, T, ...)                                                            \
  CLIFFLESS_C_##form(cblas_##name, std::int32_t, T, #name, true, {false, false}, __VA_ARGS__);     \
  CLIFFLESS_C_##form(cblas_##name##64_, std::int64_t, T, #name, true, {false, true}, __VA_ARGS__); \
  CLIFFLESS_C_##form(scipy_cblas_##name, std::int32_t, T, #name, true, {true, false},              \
                     __VA_ARGS__);                                                                 \
  CLIFFLESS_C_##form(scipy_cblas_##name##64_, std::int64_t, T, #name, true, {true, true},          \
                     __VA_ARGS__);                                                                 \
  CLIFFLESS_ALIAS(cblas_##name##_64, cblas_##name##64_)

/// `Passed` is how CBLAS takes a scalar of type T.
#define CLIFFLESS_BOTH(form, name, T, Passed, ...) \
  CLIFFLESS_FORTRAN(form, name, T, __VA_ARGS__);   \
  CLIFFLESS_C(form, name, Passed, __VA_ARGS__)

#define CLIFFLESS_ROUTINES(letter, T, Passed, type)               \
  CLIFFLESS_BOTH(GEMM, letter##gemm, T, Passed, type);            \
  CLIFFLESS_BOTH(GEMV, letter##gemv, T, Passed, type);            \
  CLIFFLESS_BOTH(SYRK, letter##syrk, T, Passed, type);            \
  CLIFFLESS_C(STRIDED, letter##gemm_batch_strided, Passed, type); \
  CLIFFLESS_C(GROUPS, letter##gemm_batch, T, type)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
CLIFFLESS_ROUTINES(s, float, float, DType::f32);
CLIFFLESS_ROUTINES(d, double, double, DType::f64);
CLIFFLESS_ROUTINES(c, C64, const C64*, DType::c64);
CLIFFLESS_ROUTINES(z, C128, const C128*, DType::c128);
CLIFFLESS_BOTH(GEMM, cgemm3m, C64, const C64*, DType::c64, Variant::three_m);
CLIFFLESS_BOTH(GEMM, zgemm3m, C128, const C128*, DType::c128, Variant::three_m);
CLIFFLESS_BOTH(SYRK, cherk, float, float, DType::c64, Variant::hermitian);
CLIFFLESS_BOTH(SYRK, zherk, double, double, DType::c128, Variant::hermitian);
CLIFFLESS_BOTH(GEMM, sbgemm, float, float, DType::bf16);
CLIFFLESS_C(GEMM, gemm_bf16bf16f32, float, DType::bf16);
CLIFFLESS_C(GEMM, gemm_f16f16f32, float, DType::f16);
}

}  // namespace cliffless::blas
