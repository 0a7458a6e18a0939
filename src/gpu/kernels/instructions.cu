// The PTX instructions that have no intrinsic in NVRTC. All inline assembly is here, so that the
// tests' emulation can stand in for it.
#ifdef __CUDA_ARCH__

INLINE float widen_half(ushort bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

INLINE ushort round_to_half(float x) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// Within 2 ulp. A result under 2^-126 is 0.
INLINE float rough_exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// Within 1 ulp.
INLINE float rough_reciprocal(float x) {
  float y;
  asm("rcp.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// a * b + c, for each half of the words.
#define DEFINE_PAIRS(type)                                                           \
  INLINE uint fma_pairs_##type(uint a, uint b, uint c) {                             \
    uint pair;                                                                       \
    asm("fma.rn." #type "x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c)); \
    return pair;                                                                     \
  }
DEFINE_PAIRS(f16)

// 16 bytes to shared memory. They are there once this thread has called finish_copies.
INLINE void start_copy(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((uint)__cvta_generic_to_shared(to)),
      "l"(from)
      : "memory");
#else
  *(uint4*)to = *(const uint4*)from;
#endif
}

INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// A warp adds A, of 16 by 8 or 16, times B, of 8 columns, to C. A word holds two neighbours along
// K. With g = lane / 4 and t = lane % 4, a thread has:
//   a0, a1   k = 2t and 2t + 1 of rows g and g + 8       a2, a3   the same at k + 8
//   b0       those k of column g                         b1       the same at k + 8
//   c0, c1   columns 2t and 2t + 1 of row g              c2, c3   the same of row g + 8
#define SUMS(c) "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])

INLINE void mma_8_f16(float* c, uint a0, uint a1, uint b0) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : SUMS(c)
      : "r"(a0), "r"(a1), "r"(b0));
}

#if __CUDA_ARCH__ >= 800
#define DEFINE_FOR(type)                                                              \
  INLINE void mma_16_##type(float* c, const uint* a, const uint* b) {                 \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type             \
                 ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"         \
                 : SUMS(c)                                                            \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }                                                                                   \
                                                                                      \
  INLINE uint round_pair_##type(float low, float high) {                              \
    uint pair;                                                                        \
    asm("cvt.rn." #type "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));     \
    return pair;                                                                      \
  }
DEFINE_FOR(f16)
DEFINE_FOR(bf16)
DEFINE_PAIRS(bf16)
#endif

#endif
