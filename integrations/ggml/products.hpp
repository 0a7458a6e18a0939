// ggml's products with weights, as calls of `linear` and `grouped_linear`.
#pragma once

#include <ggml-impl.h>

#include <cliffless/options.hpp>
#include <span>

#include "core/function_ref.hpp"
#include "tensors.hpp"

namespace cliffless::ggml {

bool is_our_product(const ggml_tensor& node);

/// Whether a node is a gated activation of two such products on one input.
bool is_our_gate(const ggml_tensor& node);

/// Calls keep(tensor, until) for what must keep its memory longer, so that nodes can be fused. With
/// `across_others`, that includes products with other nodes between them.
void keep_for_fusion(const ggml_cgraph& graph, bool across_others,
                     FunctionRef<void(ggml_tensor*, ggml_tensor*)> keep);

/// Some nodes of a graph that run as one call: products that share their input, or two of them and
/// their gated activation.
class Products {
 public:
  /// The product at `first`, and whichever later nodes can run with it now.
  Products(const ggml_cgraph& graph, int first);

  /// Their places in the graph.
  std::span<const int> places() const { return std::span(places_).first(count_); }

  void run(Executor& threads) const;

 private:
  const ggml_tensor& node(int place) const { return *graph_.nodes[place]; }
  bool can_run_now(int place) const;
  bool fuses_gate(int place) const;

  const ggml_cgraph& graph_;
  std::array<int, 4> places_{};
  std::size_t count_ = 1;
  const ggml_tensor* gate_ = nullptr;
};

}  // namespace cliffless::ggml
