// What the kernels take from OpenCL C 1.2. W is the lanes in a vector, and THREADS those in a
// group.
#include "call.h"

#pragma OPENCL FP_CONTRACT OFF
#if WIDE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define IS_CUDA 0
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#define KERNEL                                                                       \
  __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void KERNEL_NAME(    \
      __global uchar* a_memory, __global uchar* b_memory, __global uchar* c_memory,  \
      __global uchar* addend_memory, __global uchar* more_0, __global uchar* more_1, \
      __global uchar* more_2, __global uchar* workspace, const Call call)
// For a group's array; a pointer to one is __local.
#define SHARED __local
#define TABLE_MEMORY __constant
#define THREAD (THREADS == 1 ? 0 : (int)get_local_id(0))
#define GROUP ((long)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE)

#if W == 1
#define VECTOR(T) T
#define LOAD_HALVES vload_half
#define STORE_HALVES vstore_half_rte
#else
#define VECTOR(T) JOIN(T, W)
#define LOAD_HALVES JOIN(vload_half, W)
#define STORE_HALVES JOIN(JOIN(vstore_half, W), _rte)
#endif

// Lane by lane: the same value in type T, the same bits in it, and a choice by a comparison of
// lanes as wide as those chosen.
#define CONVERT(T, lanes) JOIN(convert_, VECTOR(T))(lanes)
#define AS(T, lanes) JOIN(as_, VECTOR(T))(lanes)
#define PICK(mask, yes, no) ((mask) ? (yes) : (no))

INLINE float widen_half(ushort bits) { return vload_half(0, (const half*)&bits); }

INLINE VECTOR(float) widen_halves(VECTOR(ushort) bits) {
  return LOAD_HALVES(0, (const half*)&bits);
}

INLINE VECTOR(ushort) round_to_halves(VECTOR(float) x) {
  VECTOR(ushort) bits;
  STORE_HALVES(x, 0, (half*)&bits);
  return bits;
}

// Fused where the device can; its fma() would be emulated where it cannot.
INLINE VECTOR(REAL) multiply_add(VECTOR(REAL) a, VECTOR(REAL) b, VECTOR(REAL) c) {
#pragma OPENCL FP_CONTRACT ON
  return a * b + c;
}
