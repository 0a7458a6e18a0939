// ggml's products with weights, as calls of `linear`.
#pragma once

#include <vector>

#include "host.hpp"
#include "platform/buffer.hpp"

namespace cliffless::ggml {

class Products {
 public:
  static bool takes(const ggml_tensor& node);

  explicit Products(Executor& threads) : threads_(threads) {}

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

  Executor& threads_;
  std::vector<Route> routes_;
  Buffer gathered_;
};

}  // namespace cliffless::ggml
