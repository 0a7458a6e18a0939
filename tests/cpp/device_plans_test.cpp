// The planner on devices that this machine need not have.
#include "core/problem_text.hpp"
#include "gpu/families.hpp"
#include "support.hpp"

namespace cliffless::test {
namespace {

gpu::DeviceInfo made_up(Index units, Index group_threads, Index local_bytes, Index cpu_vector = 0) {
  return {.id = {Device::Kind::opencl},
          .name = {"made up", "", ""},
          .driver = "",
          .is_cpu = cpu_vector != 0,
          .has_f64 = true,
          .units = units,
          .vector_bytes = greater(cpu_vector, 4),
          .group_threads = group_threads,
          .local_bytes = local_bytes};
}

/// The family with the cheapest usual plan, all of which must fit.
std::string cheapest(const gpu::DeviceInfo& device, const std::string& word) {
  const Problem problem = parse_problem(word);
  std::pair<double, std::string> best{INFINITY, ""};
  for (const gpu::Family* family : gpu::families_of(device.id.kind)) {
    const gpu::DeviceKernel kernel(device, *family);
    if (!kernel.serves(problem) || kernel.unsupported(problem) != nullptr) continue;
    std::optional<Plan> usual;
    kernel.candidates(problem, 1, [&](const Plan& plan) { usual = usual.value_or(plan); });
    EXPECT_STREQ(kernel.refusal(problem, *usual), nullptr) << word << ' ' << to_string(*usual);
    best = std::min(best, {kernel.cost(problem, *usual), std::string(family->name)});
  }
  return best.second;
}

TEST(DevicePlans, FitAnyDevicesLimits) {
  Dice dice(1);
  const auto size = [&] { return dice.between(1, dice.among<Index>({3, 40, 5000})); };
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    const gpu::DeviceInfo device =
        made_up(dice.among<Index>({1, 6, 132}), dice.among<Index>({64, 128, 256, 1024}),
                dice.among<Index>({16, 32, 48}) << 10, dice.among<Index>({0, 0, 0, 16, 32, 64}));
    const std::string sides = concat(':', size(), 'x', size());
    for (const std::string& word :
         {concat("matmul:", dice.among({"f32", "f64", "bf16", "c64", "c128"}), sides, 'x', size(),
                 dice.among({":nn", ":nt", ":tnt", ":batch=50"})),
          concat("linear:", dice.among({"q4_0", "q6_k"}), sides, 'x', 256 * size(),
                 dice.among({":packed", ":unpacked"})),
          concat("convert:", dice.among({"f32:f8_e5m2", "f64:f64"}), sides, dice.among({"", ":t"})),
          concat("attention:f16:4", 'x', sides.substr(1), 'x', dice.between(1, 256), ":groups=2"),
          concat("softmax:", dice.among({"f16", "f64"}), sides, ":axis=", dice.between(0, 1))})
      EXPECT_NE(cheapest(device, word), "") << word;
  }
}

TEST(DevicePlans, FollowFromTheDevicesType) {
  const gpu::DeviceInfo gpu = made_up(40, 1024, 48 << 10);
  const gpu::DeviceInfo cpu = made_up(8, 4096, 32 << 10, 32);
  for (const char* word : {"matmul:f32:2048", "matmul:c64:1000:tt", "linear:q4_k:512x4096x4096"}) {
    EXPECT_EQ(cheapest(gpu, word), "tiles") << word;
    EXPECT_EQ(cheapest(cpu, word), "registers") << word;
  }
  for (const auto& [word, family] :
       std::map<std::string, std::string>{{"matmul:f32:1x4096x4096", "direct"},
                                          {"matmul:f32:4096x1x4096", "dot"},
                                          {"matmul:f32:4096x1x4096:tn", "direct"},
                                          {"linear:bf16:2x4096x4096", "dot"},
                                          {"linear:q4_0:1x4096x4096", "qdot"},
                                          {"convert:f32:f16:1000x1000", "runs"},
                                          {"convert:f32:f16:1000x1000:t", "transpose"},
                                          {"softmax:f32:4096x1000", "along"},
                                          {"softmax:f32:64x100000:axis=0", "across"}}) {
    EXPECT_EQ(cheapest(gpu, word), family) << word;
    EXPECT_EQ(cheapest(cpu, word), family) << word;
  }
}

TEST(DevicePlans, NeedF64ForWideTypes) {
  gpu::DeviceInfo device = made_up(4, 256, 32 << 10);
  device.has_f64 = false;
  for (const char* word : {"matmul:c128:9", "matmul:f32:9:c=f64", "convert:f64:f16:9"}) {
    EXPECT_EQ(cheapest(device, word), "");
    expect_refusal([&] { gpu::refuse_on(device, parse_problem(word)); }, {"made up", "no f64"});
  }
}

}  // namespace
}  // namespace cliffless::test
