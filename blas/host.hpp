// The host is the BLAS behind this one. It may be loaded later, and outside the global scope, as
// the two in NumPy's and SciPy's wheels are.
#pragma once

#include <cstdint>
#include <string_view>

#include "routines.hpp"

namespace cliffless::blas {

struct Host {
  Names names{};
  /// From dlopen, or null if no library has routines under these names.
  void* library = nullptr;
  /// The addresses at which it lies.
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  /// Whether the whole process calls the drop-in first, and not only a module that loaded it.
  bool preempted = false;
  /// Whether it is an OpenBLAS that has threads, and the integers that the names call for.
  bool threaded_openblas = false;
  /// If so, the 31 of version 0.3.31 (0 in another series), and the most threads it was built for.
  int release = 0;
  int max_threads = 0;
  /// The count that threadpoolctl sets. It may be null.
  int (*threads)() = nullptr;

  bool holds(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - begin < end - begin;
  }

  /// One of OpenBLAS's own functions, by its name without prefix and suffix, or null.
  template <class Function>
  Function* openblas(std::string_view name) const {
    return reinterpret_cast<Function*>(decorated(name));
  }

 private:
  void* decorated(std::string_view name) const;
};

/// The first loaded library that has these names. It takes the loader's lock, so hold no other.
Host find_host(Names names);

/// The same, as it was at the first call under these names.
const Host& host_of(Names names);

/// The host's function of the entry's name, or null.
void* find_in_host(const Entry& entry);

/// Whether the drop-in is preloaded, or linked ahead of the host by the program.
bool is_preloaded();

/// It grows when a library is loaded.
std::uint64_t load_count();

}  // namespace cliffless::blas
