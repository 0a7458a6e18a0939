// A job is prepared once and then timed from C++, so that Python's overhead does not count.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

using Job = std::function<void()>;

/// Mirrors `Product` in runners.py. Matrices are row-major, and a batch has no gaps.
struct Product {
  const char* type;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t batch;
  std::int64_t b_transposed;
  void* a;
  void* b;
  void* c;
};

/// Mirrors `Tensors` in pass_runners.py. The axis is a softmax's, or -1 for a conversion.
struct Tensors {
  const char* x_type;
  const char* y_type;
  std::int64_t rank;
  std::int64_t axis;
  std::int64_t x_bytes;
  std::int64_t y_bytes;
  std::int64_t shape[8];
  std::int64_t x_strides[8];
  std::int64_t y_strides[8];
  void* x;
  void* y;
};

/// Mirrors `Operands` in attention_runners.py. The operands have no gaps.
struct AttentionOperands {
  const char* type;
  std::int64_t batch;
  std::int64_t heads;
  std::int64_t groups;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t depth;
  std::int64_t causal;
  std::int64_t relaxed;
  void* q;
  void* k;
  void* v;
  void* y;
};

/// Runs `calls` jobs, going round the list from job `first`, and returns the seconds.
extern "C" [[gnu::used]] inline double time_jobs(Job* const* jobs, std::int64_t count,
                                                 std::int64_t first, std::int64_t calls) {
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t next = first % count; calls > 0; --calls) {
    (*jobs[next])();
    if (++next == count) next = 0;
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

extern "C" [[gnu::used]] inline void free_job(Job* job) { delete job; }
