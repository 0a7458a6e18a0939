#include "graph.hpp"

#include "buffers.hpp"
#include "core/text.hpp"
#include "products.hpp"

namespace cliffless::ggml {
namespace {

/// Whether threads would not repay their meeting.
bool is_small(const ggml_tensor& node) {
  const auto is_large = [](const ggml_tensor& tensor) { return elements_of(tensor) > 1 << 15; };
  // These two touch only some rows of a large tensor.
  if (node.op == GGML_OP_SET_ROWS) return !is_large(*node.src[0]);
  if (node.op == GGML_OP_GET_ROWS) return !is_large(node);
  return node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID &&
         node.op != GGML_OP_FLASH_ATTN_EXT && !is_large(node) && !any_source(node, is_large);
}

template <class Function>
Function function_of(const ggml_backend& backend, const char* name) {
  ggml_backend_reg_t registry = backend.device->reg;
  return reinterpret_cast<Function>(registry->iface.get_proc_address(registry, name));
}

}  // namespace

GraphRunner::GraphRunner() {
  ggml_backend_dev_t device = cpu_device();
  if (device != nullptr) cpu_.reset(device->iface.init_backend(device, nullptr));
  if (cpu_)
    set_cpu_threads_ =
        function_of<ggml_backend_set_n_threads_t>(*cpu_, "ggml_backend_set_n_threads");
}

ggml_backend_buffer_type_t GraphRunner::host_buffer_type() const {
  return cpu_ ? cpu_->device->iface.get_buffer_type(cpu_->device) : nullptr;
}

bool GraphRunner::takes_other(const ggml_tensor& node) const {
  if (!cpu_ || !cpu_->device->iface.supports_op(cpu_->device, &node)) return false;
  // The host would copy packed weights out for each evaluation.
  if (is_our_gate(node) || any_source(node, is_in_weights)) return true;
  // The embeddings stay, so that the host's own back end runs, and sets its threads' affinity.
  if (node.op == GGML_OP_GET_ROWS && node.src[0]->op == GGML_OP_NONE) return false;
  // Without OpenMP, only the host's own back end has its threads.
  return takes_between_ && (runtime_ != nullptr || is_small(node));
}

void GraphRunner::set_threads(int threads) {
  team_ = {runtime_, threads};
  note_threads(threads);
}

void GraphRunner::set_abort_callback(ggml_abort_callback callback, void* data) {
  if (!cpu_) return;
  function_of<ggml_backend_set_abort_callback_t>(*cpu_, "ggml_backend_set_abort_callback")(
      cpu_.get(), callback, data);
}

ggml_status GraphRunner::run(const ggml_cgraph& graph) {
  // The CPU back end needs the threads for a large node.
  const auto leaves_threads = [](const ggml_tensor* node) {
    return !is_computed(*node) || is_small(*node) || is_our_product(*node) ||
           Attention::takes(*node);
  };
  if (runtime_ == nullptr || team_.threads() < 2 ||
      !std::ranges::all_of(std::span(graph.nodes, graph.n_nodes), leaves_threads))
    return run_nodes(graph, team_);
  if (!crew_ || crew_->threads() != team_.threads()) crew_.emplace(team_.threads());
  ggml_status status = GGML_STATUS_FAILED;
  crew_->hold(team_, [&] { status = run_nodes(graph, *crew_); });
  return status;
}

ggml_status GraphRunner::run_nodes(const ggml_cgraph& graph, Executor& threads) {
  const char* name = "";
  try {
    done_.assign(graph.n_nodes, false);
    waiting_.clear();
    for (int place = 0; place < graph.n_nodes; ++place) {
      ggml_tensor& node = *graph.nodes[place];
      if (done_[place] || !is_computed(node)) continue;
      name = node.name;
      const bool is_product = is_our_product(node);
      if (!is_product) {
        for (const ggml_tensor* source : node.src) {
          if (source != nullptr) make_plain(*source, false);
        }
      }
      make_plain(node, true);
      if (!is_product && !Attention::takes(node)) {
        waiting_.push_back(&node);
        continue;
      }
      if (const ggml_status status = flush(graph); status != GGML_STATUS_SUCCESS) return status;
      if (is_product) {
        const Products products(graph, place);
        products.run(threads);
        for (const int each : products.places()) done_[each] = true;
      } else {
        attention_.run(node, threads);
      }
    }
    return flush(graph);
  } catch (const std::exception& error) {
    report(name, error);
    return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? GGML_STATUS_ALLOC_FAILED
                                                                  : GGML_STATUS_FAILED;
  }
}

ggml_status GraphRunner::flush(const ggml_cgraph& graph) {
  if (waiting_.empty()) return GGML_STATUS_SUCCESS;
  if (!cpu_) refuse("this is neither attention nor a product with weights of ours");
  const bool all_small =
      std::ranges::all_of(waiting_, [](const ggml_tensor* node) { return is_small(*node); });
  set_cpu_threads_(cpu_.get(), all_small ? 1 : team_.threads());
  ggml_cgraph part = graph;
  part.nodes = waiting_.data();
  part.n_nodes = static_cast<int>(waiting_.size());
  const ggml_status status = cpu_->iface.graph_compute(cpu_.get(), &part);
  waiting_.clear();
  return status;
}

}  // namespace cliffless::ggml
