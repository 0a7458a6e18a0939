#include "threads.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#include "core/scalar.hpp"

namespace emulated {

Place thread_index;
Place block_index;

namespace {

constexpr std::size_t kStackBytes = 128 << 10;

/// Where threads wait until enough have come.
struct Gate {
  int waiting = 0;
  unsigned openings = 0;
};

using Words = std::array<unsigned, 6>;

struct Warp {
  Gate gate;
  /// Two sets in turn: a lane may give its next words before another has read its last.
  std::array<std::array<Words, 32>, 2> given{};
};

struct Fibre {
  std::unique_ptr<char[]> stack;
  std::jmp_buf resume;
  bool done = true;
  const Gate* gate = nullptr;
  unsigned openings = 0;
  std::vector<std::pair<void*, const void*>> copies;

  bool can_run() const { return !done && (gate == nullptr || gate->openings != openings); }
};

const Kernel* running;
void* const* running_arguments;
std::array<Fibre, 1024> fibres;
std::array<Warp, 32> warps;
Gate block_gate;
std::jmp_buf scheduler;

/// swapcontext() would make a system call each time.
void yield() {
  if (_setjmp(fibres[thread_index.x].resume) == 0) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    running->run(running_arguments);
    fibres[thread_index.x].done = true;
    yield();
  }
}

[[gnu::noinline]] void resume(Fibre& fibre) {
  fibre.gate = nullptr;
  if (_setjmp(scheduler) != 0) return;
  if (fibre.stack) _longjmp(fibre.resume, 1);
  fibre.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fibre.stack.get(), 0, kStackBytes};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

void wait_at(Gate& gate, int count) {
  Fibre& self = fibres[thread_index.x];
  self.gate = &gate;
  self.openings = gate.openings;
  if (++gate.waiting == count) gate = {0, gate.openings + 1};
  yield();
}

const std::array<Words, 32>& meet(unsigned mask, const Words& words) {
  Warp& warp = warps[thread_index.x / 32];
  std::array<Words, 32>& given = warp.given[warp.gate.openings % 2];
  given[thread_index.x % 32] = words;
  wait_at(warp.gate, std::popcount(mask));
  return given;
}

/// As far as it can go without the others, which is what shows a missing barrier.
bool run_warp(int warp, bool backwards) {
  bool moved = false;
  for (bool again = true; again; moved |= again) {
    again = false;
    for (int lane = 0; lane < 32; ++lane) {
      thread_index.x = 32 * warp + (backwards ? 31 - lane : lane);
      if (!fibres[thread_index.x].can_run()) continue;
      resume(fibres[thread_index.x]);
      again = true;
    }
  }
  return moved;
}

}  // namespace

bool run_block(const Kernel& kernel, void* const* arguments, unsigned block) {
  static bool backwards = false;
  backwards = !backwards;
  running = &kernel;
  running_arguments = arguments;
  block_index.x = block;
  std::fill(kernel.shared_begin, kernel.shared_end, -1);
  for (int i = 0; i < kernel.threads; ++i) fibres[i].done = false;
  const int count = (kernel.threads + 31) / 32;
  for (bool moved = true; moved;) {
    moved = false;
    for (int i = 0; i < count; ++i) moved |= run_warp(backwards ? count - 1 - i : i, backwards);
  }
  if (std::all_of(fibres.begin(), fibres.begin() + kernel.threads, std::mem_fn(&Fibre::done)))
    return true;
  fibres = {};
  warps = {};
  block_gate = {};
  return false;
}

void barrier() { wait_at(block_gate, running->threads); }

void start_copy(void* to, const void* from) {
  if ((std::bit_cast<std::size_t>(to) | std::bit_cast<std::size_t>(from)) % 16 != 0) std::abort();
  std::memset(to, -1, 16);
  fibres[thread_index.x].copies.emplace_back(to, from);
}

void finish_copies() {
  for (const auto& [to, from] : fibres[thread_index.x].copies) std::memcpy(to, from, 16);
  fibres[thread_index.x].copies.clear();
}

unsigned exchange(unsigned mask, unsigned value, unsigned lane) {
  if ((mask >> lane & mask >> thread_index.x % 32 & 1) == 0) std::abort();
  return meet(mask, {value})[lane][0];
}

void multiply(float* c, const unsigned* a, const unsigned* b, int words, bool is_bf16) {
  Words own{};
  std::copy_n(a, 2 * words, own.begin());
  std::copy_n(b, words, own.begin() + 4);
  const std::array<Words, 32>& given = meet(~0U, own);
  const unsigned lane = thread_index.x % 32;
  // The fragments' layouts are those of the PTX manual's "Matrix Fragments for mma.m16n8k16".
  for (int i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + 8 * (i / 2);
    const unsigned column = 2 * (lane % 4) + i % 2;
    for (int k = 0; k < 8 * words; ++k) {
      const unsigned of_a = given[4 * (row % 8) + k % 8 / 2][row / 8 + 2 * (k / 8)];
      const unsigned of_b = given[4 * column + k % 8 / 2][4 + k / 8];
      c[i] = static_cast<float>(c[i] + double{widen(of_a >> 16 * (k % 2), is_bf16)} *
                                           widen(of_b >> 16 * (k % 2), is_bf16));
    }
  }
}

float widen(unsigned short bits, bool is_bf16) {
  return is_bf16 ? cliffless::widen(cliffless::BFloat16{bits})
                 : cliffless::widen(cliffless::Float16{bits});
}

unsigned short narrow(float x, bool is_bf16) {
  return is_bf16 ? cliffless::round_to_bf16(x).bits : cliffless::round_to_f16(x).bits;
}

}  // namespace emulated
