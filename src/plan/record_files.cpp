#include <atomic>
#include <cstdio>

#include "core/lazy.hpp"
#include "core/problem_text.hpp"
#include "plan/records.hpp"
#include "platform/files.hpp"
#include "platform/json_file.hpp"
#include "platform/settings.hpp"

namespace cliffless {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr std::size_t kMostBytes = 16 << 20;
/// A damaged file is left as it is, and the next name takes its place.
constexpr int kFiles = 8;

constinit Lazy<std::vector<TuningRecord>> stored;
constinit std::atomic<unsigned> generation{0};
/// A bit for each file.
constinit std::atomic<unsigned> warned{0};

fs::path file_number(int number) {
  return settings().cache_folder /
         (number == 0 ? "tuning.json" : concat("tuning-", number + 1, ".json"));
}

Json to_json(const TuningRecord& record) {
  const auto& [device, target, threads, kind, bucket] = record.key;
  return {{"device", device.model},  {"architecture", device.architecture},
          {"vendor", device.vendor}, {"target", target},
          {"threads", threads},      {"class", kind},
          {"bucket", bucket},        {"problem", record.problem},
          {"plan", record.plan},     {"speedup", record.speedup}};
}

/// A file's records, and its JSON, so that writing it back keeps whatever else it holds.
struct Document {
  Json json{{"version", kVersion}, {"records", Json::array()}};
  std::vector<TuningRecord> records;

  Document() = default;
  explicit Document(const fs::path& file) : json(read_json(file, kMostBytes)) {
    const auto fail = [&](const std::string& cause) {
      throw FormatError(file.string() + ": " + cause);
    };
    if (!json.contains("version") || !json.contains("records") || !json["records"].is_array())
      fail("it does not hold tuning records");
    if (json["version"] != kVersion)
      fail("its version is " + json["version"].dump() + ", and this cliffless reads 1");
    try {
      for (const Json& each : json["records"]) {
        const auto text = [&](const char* name) { return each.at(name).get<std::string>(); };
        records.push_back({{{text("device"), text("architecture"), text("vendor")},
                            text("target"),
                            each.at("threads").get<int>(),
                            text("class"),
                            text("bucket")},
                           text("problem"),
                           text("plan"),
                           each.at("speedup").get<double>(),
                           file});
      }
    } catch (const Json::exception& error) {
      fail(concat("record ", records.size() + 1, " is damaged: ", error.what()));
    }
  }

  void add(const TuningRecord& record) {
    const auto place = std::ranges::find(records, record.key, &TuningRecord::key);
    json["records"][place - records.begin()] = to_json(record);
    place == records.end() ? records.push_back(record) : void(*place = record);
  }

  void write(const fs::path& file) const {
    const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
    if (text.size() > kMostBytes)
      throw FormatError(file.string() + ": the records would take more than 16 MB");
    replace_file(file, text);
  }
};

/// Empty if there is no such file, and nothing if it is damaged.
std::optional<Document> open_stored(int number) {
  const fs::path file = file_number(number);
  if (std::error_code ignored; !fs::exists(file, ignored)) return Document();
  try {
    return Document(file);
  } catch (const std::runtime_error& error) {
    if ((warned.fetch_or(1U << number) >> number & 1) == 0)
      std::fprintf(
          stderr, "cliffless: warning: %s. Its tuning records are not used; repair or delete it.\n",
          printable(error.what()).c_str());
    return std::nullopt;
  }
}

std::vector<TuningRecord> read_stored() {
  std::vector<TuningRecord> all;
  for (int number = 0; number < kFiles && !settings().cache_folder.empty(); ++number) {
    const auto earlier = std::ssize(all);
    for (TuningRecord& record : open_stored(number).value_or(Document()).records) {
      if (std::ranges::count(all.begin(), all.begin() + earlier, record.key, &TuningRecord::key) ==
          0)
        all.push_back(std::move(record));
    }
  }
  return all;
}

}  // namespace

const std::vector<TuningRecord>& stored_records() { return stored.get(read_stored); }

unsigned records_generation() { return generation.load(); }

void store_records(const std::vector<TuningRecord>& records) {
  const fs::path& folder = settings().cache_folder;
  if (folder.empty())
    refuse("there is no folder for tuning records; set CLIFFLESS_CACHE_DIR or HOME");
  fs::create_directories(folder);
  const Descriptor lock = lock_file(folder / "tuning.lock");
  for (int number = 0; number < kFiles; ++number) remove_abandoned_drafts(file_number(number));
  for (int number = 0; number < kFiles; ++number) {
    std::optional<Document> document = open_stored(number);
    if (!document) continue;
    if (records.empty()) return;
    for (const TuningRecord& record : records) document->add(record);
    document->write(file_number(number));
    stored.abandon();
    ++generation;
    return;
  }
  throw FormatError(folder.string() + ": all its files of tuning records are damaged; delete them");
}

std::vector<TuningRecord> read_records(const fs::path& file) { return Document(file).records; }

void write_records(const fs::path& file, const std::vector<TuningRecord>& records) {
  Document document;
  for (const TuningRecord& record : records) document.add(record);
  document.write(file);
}

}  // namespace cliffless
