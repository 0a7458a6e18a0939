// Runs one problem over and over, and checks every result.
#pragma once

#include "core/function_ref.hpp"
#include "measure/workload.hpp"

namespace cliffless {

struct Interval {
  /// Seconds from the start to its end.
  double end = 0;
  Index calls = 0;
  /// Within the calls.
  double seconds = 0;
  Index wrong = 0;
  /// Describes the first wrong result.
  std::string error;
};

/// A result is right if it has the bytes of one that passed the reference's check. `run` runs the
/// workload; `go_on` is asked after every call. `shortcuts` are its plan's.
void endure(Workload& workload, FunctionRef<void()> run, double interval,
            FunctionRef<bool(double)> go_on, FunctionRef<void(const Interval&)> report,
            Shortcuts shortcuts = {});

}  // namespace cliffless
