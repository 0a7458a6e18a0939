#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <cliffless/activation.hpp>
#include <cliffless/options.hpp>

#include "arrays.hpp"

namespace cliffless::python {

void bind_attention(nb::module_& module);
void bind_compiled(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_products(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_weights(nb::module_& module);
void bind_quantized(nb::module_& module);
void bind_model(nb::module_& module);
void bind_xla(nb::module_& module);
/// Has the functions of a module and of its classes raise MemoryError where they could not throw.
void guard_entries(nb::handle scope);

using Threads = std::optional<int>;
using PlanText = std::optional<std::string_view>;

inline Options options_of(const char* op, std::string_view accuracy, Threads threads,
                          PlanText plan) {
  if (accuracy != "strict" && accuracy != "relaxed") {
    refuse(op, ": accuracy is '", accuracy, "'; use 'strict' or 'relaxed'");
  }
  return {accuracy == "strict" ? Accuracy::strict : Accuracy::relaxed, threads.value_or(0),
          plan.value_or("")};
}

inline Activation activation_of(const char* op, std::optional<std::string_view> name) {
  constexpr std::array<std::string_view, 4> kNames = {"relu", "gelu", "gelu_tanh", "silu"};
  if (!name) return Activation::none;
  const auto* found = std::ranges::find(kNames, *name);
  if (found == kNames.end())
    refuse(op, ": activation is '", *name, "'; use 'relu', 'gelu', 'gelu_tanh', 'silu' or None");
  return static_cast<Activation>(found - kNames.begin() + 1);
}

/// Runs a call to the library while other Python threads go on.
template <class Call>
auto without_gil(Call call) {
  const nb::gil_scoped_release released;
  return call();
}

}  // namespace cliffless::python
