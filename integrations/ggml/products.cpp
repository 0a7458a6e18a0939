#include "products.hpp"

#include "api/projections.hpp"
#include "buffers.hpp"
#include "deference.hpp"
#include "host.hpp"
#include "platform/settings.hpp"

namespace cliffless::ggml {
namespace {

/// How many nodes on a product is looked for that shares an input.
constexpr int kWindow = 16;

/// Its first `rank` axes, which ggml lists from the innermost with strides in bytes.
View view_of(const ggml_tensor& tensor, int rank) {
  View view(tensor.data, *gguf_dtype(tensor.type), {}, {});
  for (int axis = rank - 1; axis >= 0; --axis) {
    view.shape.push_back(tensor.ne[axis]);
    view.strides.push_back(static_cast<Index>(tensor.nb[axis]) / size_of(view.dtype));
  }
  return view;
}

bool host_does_better(const ggml_tensor& node) {
  if (!settings().deference.int8) return false;
  const ggml_tensor& w = *node.src[0];
#if defined(__x86_64__)
  return host_has_amx_kernel(node.op, w.type, w.ne[1]) && may_have_feature("AMX_INT8");
#else
  return host_has_i8mm_kernel(w.type) && may_have_feature("MATMUL_INT8");
#endif
}

/// ggml too rounds activations: to 8 bits for quantized weights, and to bf16 for bf16 ones.
Accuracy accuracy_of(const ggml_tensor& product) {
  const DType dtype = *dtype_of(*product.src[0]);
  return is_quantized(dtype) || dtype == DType::bf16 ? Accuracy::relaxed : Accuracy::strict;
}

bool share_input(const ggml_tensor& a, const ggml_tensor& b) {
  return a.op == b.op && a.src[1] == b.src[1] && a.src[2] == b.src[2] && is_our_product(a) &&
         is_our_product(b) && a.src[0]->ne[2] == b.src[0]->ne[2] &&
         accuracy_of(a) == accuracy_of(b);
}

std::optional<Activation> activation_of(const ggml_tensor& gate) {
  switch (gate.op_params[0]) {
    case GGML_GLU_OP_REGLU:
      return Activation::relu;
    case GGML_GLU_OP_GEGLU:
      return Activation::gelu_tanh;
    case GGML_GLU_OP_GEGLU_ERF:
      return Activation::gelu;
    case GGML_GLU_OP_SWIGLU:
      return Activation::silu;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_our_product(const ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return false;
  const ggml_tensor& w = *node.src[0];
  const ggml_tensor& x = *node.src[1];
  if (!is_ours(w) || node.type != GGML_TYPE_F32 || !dtype_of(x) || is_quantized(*dtype_of(x)))
    return false;
  // Weights that have no memory yet are being offered.
  if (w.data == nullptr && host_does_better(node)) return false;
  return node.op == GGML_OP_MUL_MAT ? w.ne[2] == 1 : x.ne[1] == 1 || x.ne[1] == node.ne[1];
}

bool is_our_gate(const ggml_tensor& node) {
  return node.op == GGML_OP_GLU && node.src[1] != nullptr && node.src[0] != node.src[1] &&
         activation_of(node) && share_input(*node.src[0], *node.src[1]);
}

void keep_for_fusion(const ggml_cgraph& graph, bool across_others,
                     FunctionRef<void(ggml_tensor*, ggml_tensor*)> keep) {
  const std::span nodes(graph.nodes, graph.n_nodes);
  for (int first = 0; first < graph.n_nodes; ++first) {
    ggml_tensor* node = nodes[first];
    if (is_our_gate(*node)) {
      for (ggml_tensor* input : {node->src[0]->src[1], node->src[0]->src[2]}) {
        if (input != nullptr) keep(input, node);
      }
    }
    if (!across_others || !is_our_product(*node)) continue;
    int last = std::min(graph.n_nodes, first + kWindow) - 1;
    while (last > first && !share_input(*node, *nodes[last])) --last;
    for (int place = first; place + 1 < last; ++place) {
      if (!is_view(*nodes[place])) keep(nodes[place], nodes[last]);
    }
  }
}

Products::Products(const ggml_cgraph& graph, int first) : graph_(graph), places_{first} {
  const int end = std::min(graph.n_nodes, first + kWindow);
  for (int place = first + 1; place < end && count_ < places_.size(); ++place) {
    if (count_ == 2 && fuses_gate(place)) {
      gate_ = &node(place);
      places_[count_++] = place;
      return;
    }
    if (is_computed(node(place)) && share_input(node(first), node(place)) && can_run_now(place))
      places_[count_++] = place;
  }
}

/// The host has planned its memory for the graph's own order. So a node can go ahead only if those
/// in between neither use its place nor change its input.
bool Products::can_run_now(int place) const {
  const auto meets_result = [&](const ggml_tensor& other) {
    return share_memory(other, node(place));
  };
  const ggml_tensor& first = node(places_[0]);
  for (int earlier = places_[0]; earlier < place; ++earlier) {
    const ggml_tensor& between = node(earlier);
    if (!is_computed(between)) continue;
    const auto is_changed = [&](const ggml_tensor& source) {
      return share_memory(source, between);
    };
    if (meets_result(between) || any_source(between, meets_result) || any_source(first, is_changed))
      return false;
  }
  return true;
}

bool Products::fuses_gate(int place) const {
  const ggml_tensor& gate = node(place);
  const auto feeds_only_it = [&](int product) {
    return any_source(gate, [&](const ggml_tensor& source) { return &source == &node(product); }) &&
           ggml_node_has_n_uses(&graph_, product, 1);
  };
  return is_computed(gate) && is_our_gate(gate) && std::ranges::all_of(places(), feeds_only_it) &&
         can_run_now(place);
}

void Products::run(Executor& threads) const {
  const ggml_tensor& first = node(places_[0]);
  const ggml_tensor& input = *first.src[1];
  const bool has_experts = first.op == GGML_OP_MUL_MAT_ID;
  const int rank = has_experts ? 3 : input.ne[2] * input.ne[3] > 1 ? 4 : 2;
  make_plain(input, false);
  View x = view_of(input, rank);
  if (has_experts && input.ne[1] == 1) {
    x.shape = {x.shape[0], x.shape[2]};
    x.strides = {x.strides[0], x.strides[2]};
  }
  const View ids = has_experts ? view_of(*first.src[2], 2) : View();
  const Options options{.accuracy = accuracy_of(first), .executor = &threads};
  const auto weights = [&](const ggml_tensor& product) {
    return weights_of(*product.src[0], has_experts);
  };
  const auto projection = [&](std::size_t i) {
    return i < count_ ? Projection{weights(node(places_[i])), view_of(node(places_[i]), rank)}
                      : Projection{View(), View()};
  };
  if (gate_ != nullptr) {
    const Projection gated{weights(*gate_->src[1]),
                           view_of(*gate_, rank),
                           {},
                           *activation_of(*gate_),
                           weights(*gate_->src[0])};
    return project(x, {&gated, 1}, has_experts ? &ids : nullptr, options);
  }
  const std::array all = {projection(0), projection(1), projection(2), projection(3)};
  project(x, std::span(all).first(count_), has_experts ? &ids : nullptr, options);
}

}  // namespace cliffless::ggml
