#pragma once

#include <cliffless/export.hpp>
#include <cliffless/view.hpp>
#include <cstdint>
#include <span>
#include <string_view>

namespace cliffless {

/// `strict` gives the classical error bound, and the same bits on any number of threads.
/// `relaxed` lets the planner take a faster plan that sums in another order, that saves
/// multiplications as Strassen's and the 3M method do, that rounds activations to 8 bits for
/// quantized weights, or that has a cheaper exponential.
enum class Accuracy : std::uint8_t { strict, relaxed };

/// A host's own threads, to be used in place of the library's pool.
class CLIFFLESS_API Executor {
 public:
  using Task = void (*)(void* state, std::int64_t index) noexcept;

  virtual ~Executor() = default;

  /// How many threads there are to plan for.
  virtual int threads() const = 0;

  /// Calls task(state, i) once for each i in [0, count), in any order, on at most `threads`
  /// threads, and returns when all have finished. Tasks never wait on each other.
  virtual void parallel_for(std::int64_t count, int threads, Task task, void* state) = 0;
};

/// A host's own memory on a CUDA device, to be used in place of the library's pool.
class CLIFFLESS_API Allocator {
 public:
  virtual ~Allocator() = default;

  /// Memory of any alignment, for work on the call's stream. It throws if there is none.
  virtual void* allocate(std::int64_t bytes) = 0;
  /// That work may not have run yet, so only later work on the same stream may reuse the memory.
  virtual void release(void* memory, std::int64_t bytes) noexcept = 0;
};

/// A caller's own queue on a device. A call whose output is on the device returns once its work is
/// in the queue. cuda.hpp and opencl.hpp make one from their own types.
struct Queue {
  Device::Kind kind = Device::Kind::opencl;
  /// A cl_command_queue or a CUstream, or null for none.
  void* handle = nullptr;
  /// Events that the work waits for. These and the next are for OpenCL alone.
  std::span<void* const> wait_for = {};
  /// If not null, it gets an event for the end of the work, which the caller releases.
  void** event = nullptr;
  /// For CUDA alone: where workspace comes from.
  Allocator* allocator = nullptr;
};

inline constexpr int kMaxThreads = 1024;

/// What every operation takes.
struct Options {
  Accuracy accuracy = Accuracy::strict;
  /// The most threads to use. 0 means the executor's count, or else default_threads().
  int threads = 0;
  /// Forces a kernel, with any of its parameters: "tiled", "avx2.tiled,tn=128".
  std::string_view plan = {};
  Executor* executor = nullptr;
  /// A call runs on the queue's device, or else where its packed weights are, or else on this one.
  /// Operands in host memory are copied there and back.
  Device device = {};
  Queue queue = {};
};

/// What set_default_threads was given, or else CLIFFLESS_NUM_THREADS, OPENBLAS_NUM_THREADS or
/// OMP_NUM_THREADS, or else the physical cores that affinity and the cgroup quota allow.
CLIFFLESS_API int default_threads();

/// For the whole process. 0 takes it back.
CLIFFLESS_API void set_default_threads(int threads);

/// "major.minor.patch".
CLIFFLESS_API std::string_view version();

}  // namespace cliffless
