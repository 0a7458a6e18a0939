// ggml's products with weights, as calls of `linear`.
#pragma once

#include <vector>

#include "host.hpp"
#include "platform/buffer.hpp"

namespace cliffless::ggml {

class Products {
 public:
  static bool takes(const ggml_tensor& node);

  void set_threads(int threads) { team_ = team_of(threads); }
  void run(const ggml_tensor& node);

 private:
  /// A row of activations that goes to an expert, and where its result belongs.
  struct Route {
    Index expert;
    const std::byte* from;
    std::byte* to;
  };

  void multiply(const View& x, const ggml_tensor& w, Index index, const MutableView& y);
  void run_experts(const ggml_tensor& node);

  OpenMpTeam team_ = team_of(default_threads());
  std::vector<Route> routes_;
  Buffer gathered_;
};

}  // namespace cliffless::ggml
