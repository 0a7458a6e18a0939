// Runs the plug-in's part of a graph.
//
// Each hand-over to the host's CPU back end costs a parallel region, and ends the part in which
// nodes can be fused. So the plug-in takes the nodes between its own too, and gives them to a CPU
// back end of its own: small ones on the calling thread alone.
#pragma once

#include <ggml-impl.h>

#include <memory>
#include <vector>

#include "attention.hpp"
#include "crew.hpp"
#include "host.hpp"

namespace cliffless::ggml {

class GraphRunner {
 public:
  GraphRunner();

  /// The CPU device's, or null if that cannot be had.
  ggml_backend_buffer_type_t host_buffer_type() const;
  /// Of the nodes that are neither our products nor attention.
  bool takes_other(const ggml_tensor& node) const;
  /// Whether its parts of a graph are the same for any batch, as the host's plan of memory must be.
  bool takes_all_between() const { return cpu_ && takes_between_ && runtime_ != nullptr; }

  void set_threads(int threads);
  void set_abort_callback(ggml_abort_callback callback, void* data);
  ggml_status run(const ggml_cgraph& graph);

 private:
  struct Free {
    void operator()(ggml_backend* backend) const { backend->iface.free(backend); }
  };

  ggml_status run_nodes(const ggml_cgraph& graph, Executor& threads);
  /// Runs the nodes that wait for the CPU back end.
  ggml_status flush(const ggml_cgraph& graph);

  OpenMpTeam::Runtime runtime_ = openmp_runtime();
  OpenMpTeam team_{runtime_, default_threads()};
  std::optional<Crew> crew_;
  /// Beside a GPU, the host would give it nodes that are better left there.
  bool takes_between_ = !has_gpu();
  std::unique_ptr<ggml_backend, Free> cpu_;
  ggml_backend_set_n_threads_t set_cpu_threads_ = nullptr;
  Attention attention_;
  std::vector<ggml_tensor*> waiting_;
  /// By place: whether a node has run with an earlier one.
  std::vector<bool> done_;
};

}  // namespace cliffless::ggml
