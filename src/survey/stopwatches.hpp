// What a sweep times: cliffless, or another library's CBLAS.
#pragma once

#include <filesystem>

#include "measure/workload.hpp"
#include "survey/cliffs.hpp"

namespace cliffless {

Machine machine_of(Device device);

/// Seconds a call, as a mean over the shapes. `run` runs the workload as it then is.
double sample_shapes(Workload& workload, const Shapes& shapes, FunctionRef<void()> run);

Stopwatch own_stopwatch();

/// Loads the library, or throws std::invalid_argument. It runs on the threads that it chooses.
Stopwatch cblas_stopwatch(const std::filesystem::path& library);

/// Whether cblas_sgemm or cblas_dgemm can solve it.
bool suits_cblas(const Problem& problem);

}  // namespace cliffless
