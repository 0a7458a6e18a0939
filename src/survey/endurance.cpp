#include "survey/endurance.hpp"

#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "measure/timing.hpp"

namespace cliffless {

void endure(Workload& workload, FunctionRef<void()> run, double interval,
            FunctionRef<bool(double)> go_on, FunctionRef<void(const Interval&)> report,
            Shortcuts shortcuts) {
  std::vector<std::byte> trusted;
  const double start = clock_seconds();
  Interval current;
  for (double due = interval;;) {
    const auto timed = [&] { current.seconds += seconds_of(run); };
    std::optional<std::string> error;
    if (trusted.empty()) {
      error = workload.check(timed, shortcuts);
      if (!error) trusted.assign(workload.output().begin(), workload.output().end());
    } else {
      workload.reset();
      timed();
      const std::span<const std::byte> output = workload.output();
      if (std::memcmp(output.data(), trusted.data(), trusted.size()) != 0)
        error = concat("byte ", std::ranges::mismatch(output, trusted).in1 - output.begin(),
                       " of the output differs from the first result's");
    }
    ++current.calls;
    if (error && current.wrong++ == 0) current.error = *error;
    current.end = clock_seconds() - start;
    const bool more = go_on(current.end);
    if (current.end >= due || !more) {
      report(current);
      due = (std::floor(current.end / interval) + 1) * interval;
      current = {};
    }
    if (!more) return;
  }
}

}  // namespace cliffless
