// One pool for the process: the OpenBLAS in NumPy's and SciPy's wheels runs its jobs on the
// library's threads, and its own workers sleep. Two pools that spin take cores from each other.
#pragma once

#include "routines.hpp"

namespace cliffless::blas {

/// Moves each wheel's OpenBLAS that is loaded onto the library's pool, where that is safe.
void share_pool();

/// Gives one of them its own workers back, until the next share_pool.
void withdraw_pool(Names names);

}  // namespace cliffless::blas
