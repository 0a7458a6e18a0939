// Models and tuning records.
#include <cliffless/tune.hpp>

#include "c/boundary.hpp"

using namespace cliffless;
using c::guarded;
using c::required;

struct cliffless_model {
  Model model;
  std::vector<const char*> names{};
};

cliffless_status cliffless_load(const char* path, cliffless_model** model) {
  return guarded([&] {
    required("load", "model", model) = nullptr;
    cliffless_model loaded{load(&required("load", "path", path))};
    for (const std::string& name : loaded.model.names()) loaded.names.push_back(name.c_str());
    loaded.names.push_back(nullptr);
    *model = new cliffless_model(std::move(loaded));
  });
}

cliffless_status cliffless_model_names(const cliffless_model* model, const char* const** names) {
  return guarded([&] {
    required("model_names", "names", names) = required("model_names", "model", model).names.data();
  });
}

cliffless_status cliffless_model_tensor(const cliffless_model* model, const char* name,
                                        cliffless_view* tensor) {
  constexpr const char* kOp = "model_tensor";
  return guarded([&] {
    required(kOp, "tensor", tensor) =
        c::view_for(required(kOp, "model", model).model.at(&required(kOp, "name", name)));
  });
}

cliffless_status cliffless_model_metadata(const cliffless_model* model, const char* key,
                                          const char** value) {
  constexpr const char* kOp = "model_metadata";
  return guarded([&] {
    const auto& notes = required(kOp, "model", model).model.metadata();
    const auto note = notes.find(&required(kOp, "key", key));
    if (note == notes.end())
      throw std::out_of_range(concat("the model has no note '", printable(key), "'"));
    required(kOp, "value", value) = note->second.c_str();
  });
}

void cliffless_model_free(cliffless_model* model) { delete model; }

cliffless_status cliffless_tune(const char* const* problems, int64_t count,
                                const cliffless_tune_options* options, double* speedups) {
  return guarded([&] {
    if (count < 0) refuse("tune: count is ", count);
    std::vector<std::string> words;
    while (std::ssize(words) < count)
      words.emplace_back(
          &required("tune", "a problem", (&required("tune", "problems", problems))[words.size()]));
    const cliffless_tune_options given = options != nullptr ? *options : cliffless_tune_options{};
    TuneOptions settings{
        .threads = given.threads, .cold = given.cold != 0, .exhaustive = given.exhaustive != 0};
    settings.device = c::device_from("tune", "options", given.device, given.device_index);
    if (given.budget != 0) settings.budget = given.budget;
    if (given.progress != nullptr) {
      settings.progress = [&](const TuneProgress& at) {
        return given.progress(given.host, std::string(at.problem).c_str(), at.spent) != 0;
      };
    }
    const std::vector<Tuning> tunings = tune(words, settings);
    for (std::size_t i = 0; speedups != nullptr && i < words.size(); ++i) {
      const bool worked = i < tunings.size() && tunings[i].best.seconds > 0;
      speedups[i] = worked ? tunings[i].usual.seconds / tunings[i].best.seconds : 0;
    }
  });
}

cliffless_status cliffless_export_tuning(const char* path, int64_t* records) {
  return guarded([&] {
    const std::size_t count = export_tuning(&required("export_tuning", "path", path));
    if (records != nullptr) *records = static_cast<int64_t>(count);
  });
}

cliffless_status cliffless_import_tuning(const char* path, int64_t* records) {
  return guarded([&] {
    const std::size_t count = import_tuning(&required("import_tuning", "path", path));
    if (records != nullptr) *records = static_cast<int64_t>(count);
  });
}
