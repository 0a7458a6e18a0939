// A block's threads, as fibres of one host thread. This is all that a kernel knows of them, so it
// includes nothing.
#pragma once

namespace emulated {

inline constexpr int kParameters = 9;

/// What a compiled program exports, as `kernel`.
struct Kernel {
  int threads;
  /// The bytes of each of its parameters.
  unsigned long sizes[kParameters];
  void (*run)(void* const* arguments);
  char* shared_begin;
  char* shared_end;
};

/// Returns false if its threads wait for each other for ever.
bool run_block(const Kernel& kernel, void* const* arguments, unsigned block);

struct Place {
  unsigned x;
  unsigned y;
};
extern Place thread_index;
extern Place block_index;

void barrier();
/// cp.async of 16 bytes. They are NaNs until this thread finishes its copies.
void start_copy(void* to, const void* from);
void finish_copies();
/// What `lane` of this warp gives. All the lanes of `mask` must come, and it must be one of them.
unsigned exchange(unsigned mask, unsigned value, unsigned lane);
/// mma.m16n8k8 or m16n8k16, for `words` of 1 or 2.
void multiply(float* c, const unsigned* a, const unsigned* b, int words, bool is_bf16);

float widen(unsigned short bits, bool is_bf16);
unsigned short narrow(float x, bool is_bf16);

}  // namespace emulated
