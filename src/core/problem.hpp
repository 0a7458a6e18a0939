// An operation is a type. It holds all that a plan may depend on, and describes itself to the
// planner, the tuner and the command, which know no operation by name.
#pragma once

#include <concepts>
#include <variant>

#include "core/attention_problem.hpp"
#include "core/product_problem.hpp"
#include "core/tensor_problem.hpp"

namespace cliffless {

template <class P>
concept Operation = requires(const P& p, std::string_view word, const OperandViews& views) {
  { p.accuracy } -> std::convertible_to<Accuracy>;
  { p.device } -> std::convertible_to<Device>;

  // Its words start with one of its names. `parse` returns a simplified problem, or throws
  // std::invalid_argument; `word` is the shortest that gives it back.
  { P::kNames[0] } -> std::convertible_to<const char*>;
  { p.name() } -> std::same_as<const char*>;
  { P::parse(word) } -> std::same_as<P>;
  { p.word() } -> std::same_as<std::string>;

  // Its work. `elements` are the output's, and `flops` is 0 if it multiplies no matrices.
  { p.sizes() } -> std::same_as<Sizes>;
  { p.elements() } -> std::same_as<Index>;
  { p.flops() } -> std::same_as<double>;
  { p.traffic() } -> std::same_as<Traffic>;
  { p.accumulator_type() } -> std::same_as<DType>;

  // Its types and layouts, as tuning records store them; and whether another problem has them too.
  { p.tuning_class() } -> std::same_as<std::string>;
  { p.is_like(p) } -> std::same_as<bool>;
  // Whether programs have its operands in memory, and not in a cache.
  { p.is_usually_cold() } -> std::same_as<bool>;
  // One of its kind with odd sizes of about that many and no gaps, on which to check a plan.
  { p.awkward(Index{}) } -> std::same_as<P>;

  // Its operands with no data; and what a plain call on such operands adds to the problem.
  { p.views() } -> std::same_as<OperandViews>;
  { p.arguments_for(views) } -> std::same_as<typename P::Arguments>;
};

template <Operation... Ps>
class OneOf {
 public:
  using Arguments = std::variant<typename Ps::Arguments...>;

  /// Calls `function` with std::type_identity of each operation.
  template <class Function>
  static void for_each_type(Function function) {
    (function(std::type_identity<Ps>{}), ...);
  }

  OneOf() = default;
  template <Operation P>
  OneOf(const P& problem) : any_(problem) {}

  template <class Function>
  decltype(auto) visit(Function function) const {
    return std::visit(function, any_);
  }
  template <Operation P>
  bool is() const {
    return std::holds_alternative<P>(any_);
  }
  template <Operation P>
  const P& as() const {
    return std::get<P>(any_);
  }

  Accuracy accuracy() const {
    return visit([](const auto& p) { return p.accuracy; });
  }
  Device device() const {
    return visit([](const auto& p) { return p.device; });
  }
  bool on_device() const { return device().kind != Device::Kind::cpu; }
  void set_accuracy(Accuracy accuracy) {
    std::visit([&](auto& p) { p.accuracy = accuracy; }, any_);
  }
  void set_device(Device device) {
    std::visit([&](auto& p) { p.device = device; }, any_);
  }

  std::string_view name() const {
    return visit([](const auto& p) { return p.name(); });
  }
  Sizes sizes() const {
    return visit([](const auto& p) { return p.sizes(); });
  }
  Index elements() const {
    return visit([](const auto& p) { return p.elements(); });
  }
  double flops() const {
    return visit([](const auto& p) { return p.flops(); });
  }
  Traffic traffic() const {
    return visit([](const auto& p) { return p.traffic(); });
  }
  DType accumulator_type() const {
    return visit([](const auto& p) { return p.accumulator_type(); });
  }
  OperandViews views() const {
    return visit([](const auto& p) { return p.views(); });
  }
  /// Whether they differ only in their sizes.
  bool is_like(const OneOf& other) const {
    return visit([&]<class P>(const P& p) {
      const P* same = std::get_if<P>(&other.any_);
      return same != nullptr && p.accuracy == same->accuracy && p.device == same->device &&
             p.is_like(*same);
    });
  }

  friend bool operator==(const OneOf&, const OneOf&) = default;

 private:
  std::variant<Ps...> any_;
};

using Problem = OneOf<ProductProblem, ConvertProblem, SoftmaxProblem, AttentionProblem>;
/// What a call adds to its problem.
using Arguments = Problem::Arguments;

}  // namespace cliffless
