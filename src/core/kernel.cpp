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
  return text + concat(",threads=", plan.threads);
}

}  // namespace cliffless
