#include "subjects.hpp"

#include <filesystem>

#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "expand.hpp"
#include "measure/workload.hpp"

namespace cliffless::cli {
namespace {

bool names_a_model(const std::string& subject) {
  std::error_code ignored;
  return subject.find(':') == std::string::npos || std::filesystem::exists(subject, ignored);
}

DType weight_type(std::string_view option, const std::string& name) {
  const std::optional<DType> dtype = parse_dtype(name);
  const bool real = option == "--type";
  if (!dtype || !(is_quantized(*dtype) || (real && is_real(*dtype)))) {
    refuse(option, " is '", name, "'; use one of ", real ? "f32, f16, bf16, " : "",
           quantized_names());
  }
  return *dtype;
}

}  // namespace

Subjects read_subjects(const std::vector<std::string>& words, const Flags& flags) {
  Subjects subjects;
  for (const std::string& subject : words) {
    if (!names_a_model(subject)) {
      for (const std::string& word : expand_word(subject)) {
        Problem& problem = subjects.problems.emplace_back(parse_problem(word, flags.bench.device));
        if (flags.relaxed) problem.set_accuracy(Accuracy::relaxed);
        check_can_run(problem);
      }
    } else if (is_built_in_model(subject) || std::filesystem::exists(subject)) {
      subjects.models.push_back(subject);
    } else {
      refuse("'", subject,
             "' is not a file or folder, a built-in model (llama-7b, llama-13b, llama-33b), ",
             "or a problem such as matmul:f32:512x512x512");
    }
  }
  return subjects;
}

void for_each_variant(const std::string& model, const Flags& flags,
                      FunctionRef<void(const ModelWeights&)> visit) {
  if (is_built_in_model(model)) {
    for (const std::string& type :
         expand_list(flags.quantize.empty() ? flags.types : flags.quantize))
      visit(built_in_weights(model, weight_type("--type", type)));
    return;
  }
  ModelWeights weights = weights_of(load(model));
  if (!flags.quantize.empty()) quantize_weights(weights, weight_type("--quantize", flags.quantize));
  visit(weights);
}

}  // namespace cliffless::cli
