#include "core/kernel.hpp"

#include "core/text.hpp"

namespace cliffless {

std::string Kernel::name() const { return concat(target_, '.', family_); }

std::string to_string(const Plan& plan) {
  std::string text = plan.kernel->name();
  const std::span<const Parameter> parameters = plan.kernel->parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    text += concat(',', parameters[i].name, '=', plan.values[i]);
  }
  return plan.kernel->has_threads() ? concat(text, ",threads=", plan.threads) : text;
}

std::optional<Plan> fitted_plan(const Plan& plan, const Problem& from, const Problem& to) {
  if (plan.kernel->unsupported(to) != nullptr) return std::nullopt;
  const Plan fitted = plan.kernel->refit(plan, from, to);
  return plan.kernel->refusal(to, fitted) == nullptr ? std::optional(fitted) : std::nullopt;
}

}  // namespace cliffless
