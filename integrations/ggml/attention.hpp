// ggml's FLASH_ATTN_EXT, as a call of `attention`.
#pragma once

#include <cliffless/options.hpp>
#include <vector>

#include "tensors.hpp"

namespace cliffless::ggml {

class Attention {
 public:
  static bool takes(const ggml_tensor& node);

  void run(const ggml_tensor& node, Executor& threads);

 private:
  std::vector<float> slopes_;
};

}  // namespace cliffless::ggml
