#include "plan/request.hpp"

#include "core/text.hpp"
#include "plan/table.hpp"

namespace cliffless {
namespace {

std::vector<Request> find_kernels(std::string_view name, Device device) {
  std::vector<Request> found;
  std::string known;
  for (const Record& record : kernel_table(device)) {
    const Kernel& kernel = *record.kernel;
    if (name == kernel.name() || (record.preferred && name == kernel.family())) {
      if (record.unavailable != nullptr)
        refuse("plan '", name, "' cannot run: ", record.unavailable);
      found.push_back({&kernel});
    }
    if (record.unavailable == nullptr) known += concat(known.empty() ? "" : ", ", kernel.name());
  }
  if (found.empty()) refuse("plan '", name, "' names no kernel; use one of ", known);
  return found;
}

Index value_of(const Parameter& parameter, std::string_view text) {
  const std::optional<Index> value = parse_number(text);
  if (!value || *value < parameter.least || *value > parameter.most) {
    refuse("plan parameter ", parameter.name, " is '", text, "'; use ", parameter.least, " to ",
           parameter.most);
  }
  return *value;
}

void set(Request& request, std::string_view setting) {
  const std::size_t equals = setting.find('=');
  const std::string_view name = setting.substr(0, equals);
  const std::string_view text = equals == std::string_view::npos ? "" : setting.substr(equals + 1);
  if (name == "threads" && request.kernel->has_threads()) {
    request.threads = static_cast<int>(value_of(Parameter::range(name, 1, kMaxThreads), text));
    return;
  }
  const std::span<const Parameter> parameters = request.kernel->parameters();
  std::string known;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name == name) {
      request.values[i] = value_of(parameters[i], text);
      return;
    }
    known += concat(i == 0 ? "" : ", ", parameters[i].name);
  }
  refuse(request.kernel->name(), " has no parameter '", name, "'; it has ", known,
         request.kernel->has_threads() ? ", threads" : "");
}

}  // namespace

Plan Request::applied_to(Plan plan) const {
  for (std::size_t i = 0; i < values.size(); ++i)
    plan.values[i] = values[i].value_or(plan.values[i]);
  return plan;
}

std::vector<Request> parse_request(std::string_view text, Device device) {
  const std::vector<std::string_view> parts = split(text, ',');
  std::vector<Request> requests = find_kernels(parts[0], device);
  // The last is the most general, which an error should name.
  for (auto request = requests.rbegin(); request != requests.rend(); ++request) {
    for (std::size_t i = 1; i < parts.size(); ++i) set(*request, parts[i]);
  }
  return requests;
}

}  // namespace cliffless
