#include "plan/table.hpp"

#include "core/lazy.hpp"
#include "cpu/dense/dense_kernel.hpp"
#include "cpu/elements/kernels.hpp"
#include "cpu/targets.hpp"

namespace cliffless {
namespace {

std::vector<Record> make_table() {
  std::vector<Record> records;
  for (const cpu::Target* target : cpu::all_targets()) {
    const auto add = [&](std::unique_ptr<const Kernel> kernel) {
      records.push_back(
          {std::move(kernel), cpu::unavailable(*target), target == &cpu::best_target()});
    };
    for (const cpu::Family* family :
         {&cpu::kDirect, &cpu::kTiled, &cpu::kBlocked, &cpu::kStream, &cpu::kDot,
          &cpu::kComplexStream, &cpu::kComplexDot, &cpu::kStrassen, &cpu::kThreeProducts,
          &cpu::kQuantFloats, &cpu::kQuantRounded}) {
      add(std::make_unique<cpu::DenseKernel>(*target, *family));
    }
    for (const bool transposes : {false, true}) add(cpu::make_convert_kernel(*target, transposes));
    for (const bool across : {false, true}) add(cpu::make_softmax_kernel(*target, across));
  }
  return records;
}

constinit Lazy<std::vector<Record>> table;

}  // namespace

const std::vector<Record>& kernel_table() { return table.get(make_table); }

}  // namespace cliffless
