// What language.cl takes from OpenCL C, made of CUDA C++. A vector is W of a thread's registers.
#include "call.h"

#define IS_CUDA 1
#define INLINE static __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#include "instructions.cu"

#ifdef ALL_REGISTERS
#define BOUNDS THREADS, 1
#else
#define BOUNDS THREADS
#endif
#define KERNEL                                                                                \
  extern "C" __global__ void __launch_bounds__(BOUNDS) KERNEL_NAME(                           \
      uchar* a_memory, uchar* b_memory, uchar* c_memory, uchar* addend_memory, uchar* more_0, \
      uchar* more_1, uchar* more_2, uchar* workspace, const __grid_constant__ Call call)
#define __global
#define __local
#define SHARED __shared__
// Constant memory would serve a warp's different indices one at a time.
#define TABLE_MEMORY __device__ const
#define THREAD ((int)threadIdx.x)
#define GROUP ((long)blockIdx.x)
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define atomic_inc(counter) atomicAdd(counter, 1)

template <class To, class From>
INLINE To same_bits(From from) {
  union {
    From from;
    To to;
  } both = {from};
  return both.to;
}
#define as_float same_bits<float, uint>
#define as_uint same_bits<uint, float>
#define as_double same_bits<double, long>
#define INFINITY as_float(0x7F800000u)

// The body of a function whose result has `value` in each lane `i`.
#define LANEWISE(T, value)                            \
  {                                                   \
    Vector<T> result;                                 \
    UNROLL                                            \
    for (int i = 0; i < W; ++i) result.at[i] = value; \
    return result;                                    \
  }
#define ARITHMETIC(sign) \
  friend __forceinline__ Vector operator sign(Vector a, Vector b) LANEWISE(T, a.at[i] sign b.at[i])
#define COMPARISON(sign)                                               \
  friend __forceinline__ Vector<int> operator sign(Vector a, Vector b) \
      LANEWISE(int, a.at[i] sign b.at[i])

template <class T>
struct alignas(W * sizeof(T) < 16 ? W * sizeof(T) : 16) Vector {
  T at[W];

  Vector() = default;
  __forceinline__ Vector(T each) {
    UNROLL
    for (int i = 0; i < W; ++i) at[i] = each;
  }

  // clang-format off
  ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/)
  ARITHMETIC(&) ARITHMETIC(|) ARITHMETIC(^) ARITHMETIC(<<) ARITHMETIC(>>)
  COMPARISON(<) COMPARISON(>) COMPARISON(>=) COMPARISON(==) COMPARISON(!=)
  friend __forceinline__ void operator+=(Vector& a, Vector b) { a = a + b; }
  friend __forceinline__ Vector operator-(Vector a) LANEWISE(T, -a.at[i])
  friend __forceinline__ Vector fabs(Vector a) LANEWISE(T, fabs(a.at[i]))
  friend __forceinline__ Vector log1p(Vector a) LANEWISE(T, log1p(a.at[i]))
  friend __forceinline__ Vector min(Vector a, Vector b) LANEWISE(T, min(a.at[i], b.at[i]))
  friend __forceinline__ Vector fmax(Vector a, Vector b) LANEWISE(T, fmax(a.at[i], b.at[i]))
  friend __forceinline__ Vector fma(Vector a, Vector b, Vector c)
      LANEWISE(T, fma(a.at[i], b.at[i], c.at[i]))
};

template <class To, class From>
INLINE Vector<To> converted(Vector<From> x) LANEWISE(To, (To)x.at[i])
template <class To, class From>
INLINE Vector<To> retyped(Vector<From> x) LANEWISE(To, same_bits<To>(x.at[i]))
template <class T>
INLINE Vector<T> PICK(Vector<int> mask, Vector<T> yes, Vector<T> no)
    LANEWISE(T, mask.at[i] ? yes.at[i] : no.at[i])

INLINE Vector<float> widen_halves(Vector<ushort> bits) LANEWISE(float, widen_half(bits.at[i]))
INLINE Vector<ushort> round_to_halves(Vector<float> x) LANEWISE(ushort, round_to_half(x.at[i]))
INLINE Vector<float> rough_exp2(Vector<float> x) LANEWISE(float, rough_exp2(x.at[i]))

// Each of the selector's four low nibbles takes a byte: 0 to 3 of `low`, or 4 to 7 of `high`.
INLINE Vector<uint> permuted(Vector<uint> low, Vector<uint> high, Vector<uint> selector)
    LANEWISE(uint, __byte_perm(low.at[i], high.at[i], selector.at[i]))

// A constant that the assembler must keep in a register. An instruction holds only one, and it would
// make the other anew each time.
#define IN_REGISTER(constant) ((constant) + threadIdx.y)

#define VECTOR(T) Vector<T>
#define CONVERT(T, lanes) converted<T>(lanes)
#define AS(T, lanes) retyped<T>(lanes)
#define multiply_add fma
    // clang-format on
