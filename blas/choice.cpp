#include "choice.hpp"

#include <algorithm>
#include <cliffless/options.hpp>
#include <cstdlib>
#include <stdexcept>

#include "core/lazy.hpp"
#include "host.hpp"
#include "platform/deference.hpp"
#include "platform/gang.hpp"
#include "shared_pool.hpp"

namespace cliffless::blas {
namespace {

/// Whether cliffless is the better choice, against an OpenBLAS with threads. `from_host` says that
/// the caller is the LAPACK in that library.
bool beats_openblas(const Entry& entry, const Work& work, bool from_host) {
  // LAPACK's thin updates are thousands of calls, each of a new shape that would need a plan.
  if (from_host) return std::min({work.m, work.n, work.k}) >= 256;
  // Below this, the blocks on the diagonal add over a third to the work.
  if (work.kind == Work::Kind::syrk) return work.n >= 144;
  // Fortran's callers and gemv's are mostly solvers too, while the shapes of NumPy's gemm repeat.
  return (entry.cblas && work.kind == Work::Kind::gemm) || work.multiplications() >= 1 << 20;
}

struct Variables {
  bool takes_all;
  bool has_threads;
  bool defers_bf16;
};

Variables read_variables() {
  const auto text = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value != nullptr ? value : "");
  };
  const std::string_view takes = text("CLIFFLESS_BLAS_TAKES");
  if (!takes.empty() && takes != "all" && takes != "auto")
    throw std::invalid_argument("CLIFFLESS_BLAS_TAKES must be 'auto' or 'all'");
  return {takes == "all", !text("CLIFFLESS_NUM_THREADS").empty(), deference_to_host().bf16};
}

constinit Lazy<Variables> variables;

/// The host's limit on threads, or 0 if it sets none below ours.
int host_limit(const Host& host) {
  if (host.threads == nullptr || variables.get(read_variables).has_threads || has_chosen_threads())
    return 0;
  const int limit = host.threads();
  // OpenBLAS stops at MAX_THREADS on a larger machine, which is nobody's wish.
  return limit < default_threads() && limit != host.max_threads ? limit : 0;
}

}  // namespace

void* passed_back(const Entry& entry, const Work& work, const void* caller) noexcept {
  try {
    const Variables& set = variables.get(read_variables);
    if (set.takes_all) return nullptr;
    if (entry.dtype == DType::bf16) return set.defers_bf16 ? find_in_host(entry) : nullptr;
    const Host& host = host_of(entry.names);
    const bool from_host = host.holds(caller);
    // A module that loads the drop-in for itself wants it for everything.
    if (!host.threaded_openblas || (!host.preempted && !from_host)) return nullptr;
    return beats_openblas(entry, work, from_host) ? nullptr : find_in_host(entry);
  } catch (const std::exception& error) {
    give_up(entry.symbol, error.what());
  }
}

int threads_for(const Entry& entry, double multiplications) noexcept {
  try {
    const int limit = host_limit(host_of(entry.names));
    if (multiplications >= kLeastForThreads && limit != 1 && default_threads() > 1) share_pool();
    return limit;
  } catch (const std::exception& error) {
    give_up(entry.symbol, error.what());
  }
}

}  // namespace cliffless::blas
