#include "measure/operations.hpp"

#include <cliffless/cliffless.hpp>

#include "measure/attention_reference.hpp"
#include "measure/tensor_reference.hpp"

namespace cliffless {
namespace {

struct Call {
  const std::array<View, kMostInputs>& in;
  const OperandViews& views;
  const PackedMatrix* packed;
  const Options& options;
  MutableView out = views.writable_output();

  void operator()(const ProductProblem& p) const {
    if (p.op == ProductOp::matmul) return matmul(in[0], in[1], out, options);
    p.packed ? linear(in[0], *packed, out, {}, options)
             : linear(in[0], weights_in(in[1]), out, {}, options);
  }
  void operator()(const ConvertProblem& p) const {
    convert(in[0], out, p.saturate ? Overflow::saturate : Overflow::usual, options);
  }
  void operator()(const SoftmaxProblem& p) const {
    p.log ? log_softmax(in[0], out, -1, options) : softmax(in[0], out, -1, options);
  }
  void operator()(const AttentionProblem& p) const {
    attention(in[0], in[1], in[2], out, p.settings_for(views), options);
  }
};

struct Check {
  const std::array<View, kMostInputs>& in;
  const OperandViews& views;
  Shortcuts shortcuts;
  Index most_terms;
  /// An exponential or a rounding is worth this many terms.
  static constexpr Index kElementTerms = 16;

  using Error = std::optional<std::string>;
  Error operator()(const ProductProblem& p) const {
    return find_error(
        {.a = in[0], .b = in[1], .c = views.output, .accuracy = p.accuracy, .shortcuts = shortcuts},
        most_terms);
  }
  Error operator()(const ConvertProblem& p) const {
    return find_error(p, in[0], views.output, most_terms / kElementTerms);
  }
  Error operator()(const SoftmaxProblem& p) const {
    return find_error(p, in[0], views.output, most_terms / kElementTerms);
  }
  Error operator()(const AttentionProblem& p) const {
    return find_error(AttentionClaim{in[0], in[1], in[2], views.output, p.settings_for(views),
                                     p.accuracy, shortcuts},
                      most_terms);
  }
};

}  // namespace

View weights_in(const View& b) {
  const int last = b.rank() - 1;
  View w = b;
  w.shape = {b.shape[last], b.shape[last - 1]};
  w.strides = {b.strides[last], b.strides[last - 1]};
  return w;
}

void call_operation(const Problem& problem, const OperandViews& views, const PackedMatrix* packed,
                    const Options& options) {
  problem.visit(Call{views.inputs, views, packed, options});
}

std::optional<std::string> find_error(const Problem& problem, const OperandViews& views,
                                      Shortcuts shortcuts, Index most_terms) {
  return problem.visit(Check{views.inputs, views, shortcuts, most_terms});
}

}  // namespace cliffless
