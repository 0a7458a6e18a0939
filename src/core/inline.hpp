#pragma once

/// For what the SIMD targets share. An ordinary inline function is compiled once a target and the
/// linker keeps any one copy, perhaps with instructions that this CPU lacks. These leave no copy.
#define CLIFFLESS_INLINE [[gnu::always_inline]] inline
/// The same for a lambda; it stands after the parameters.
#define CLIFFLESS_LAMBDA __attribute__((always_inline))
/// Before a loop of constant length over registers, which stay registers only once it is unrolled.
#if defined(CLIFFLESS_AVX512_EMULATION) || defined(CLIFFLESS_SANITIZED)
#define CLIFFLESS_UNROLL  // Such registers are memory anyway, and take minutes to unroll.
#else
#define CLIFFLESS_UNROLL _Pragma("GCC unroll 32")
#endif
