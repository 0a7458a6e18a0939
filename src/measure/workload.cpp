#include "measure/workload.hpp"

#include <unistd.h>

#include <utility>

#include "api/packed_storage.hpp"
#include "core/overlap.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/micro_kernel.hpp"
#include "plan/planner.hpp"

namespace cliffless {
namespace {

Index copies_for(const Problem& problem, bool cold) {
  if (!cold) return 1;
  const Index bytes = beyond_cache_bytes(problem.device());
  const Index wanted = ceil_div(bytes, least_traffic(problem) + 3 * kCacheLine);
  // On a device, each packed copy is a buffer of its own.
  return lesser(wanted, problem.on_device()
                            ? lesser(ceil_div(bytes, footprint(problem) / 2 + 1), 4096)
                            : ceil_div(8 * bytes, footprint(problem)));
}

}  // namespace

Shortcuts shortcuts_of(const Problem& problem, const Plan& plan) {
  const cpu::MicroKernel* kernel = plan.kernel->micro_kernel(problem);
  return {plan.kernel->levels(plan), problem.accuracy() == Accuracy::relaxed && kernel != nullptr &&
                                         kernel->a_type == DType::bf16};
}

Shortcuts shortcuts_of(const Problem& problem, int threads, std::string_view forced) {
  if (problem.accuracy() == Accuracy::strict) return {};
  return shortcuts_of(problem, choose_plan(problem, threads, forced));
}

Index footprint(const Problem& problem) {
  const auto bytes = [](const View& view) {
    return bytes_of(view.dtype, extent_of(view.shape, view.strides).count);
  };
  const OperandViews views = problem.views();
  Index total = bytes(views.output) + (views.packed ? bytes(views.inputs[1]) : 0);
  for (const View& input : views.all_inputs()) total += bytes(input);
  return total;
}

bool fits_in(const Problem& problem, const Problem& room) {
  const auto fits = [](const View& view, const View& in) {
    const Extent extent = extent_of(view.shape, view.strides);
    const Extent available = extent_of(in.shape, in.strides);
    return view.dtype == in.dtype && extent.first == available.first &&
           extent.count <= available.count;
  };
  const OperandViews views = problem.views();
  const OperandViews rooms = room.views();
  return problem.name() == room.name() && problem.device() == room.device() &&
         views.in_place == rooms.in_place && views.packed == rooms.packed &&
         (!views.packed ||
          weights_in(views.inputs[1]).shape == weights_in(rooms.inputs[1]).shape) &&
         std::ranges::equal(views.all_inputs(), rooms.all_inputs(), fits) &&
         fits(views.output, rooms.output);
}

Workload::Workload(const Problem& problem, bool cold, Index offset)
    : problem_(problem), views_(problem.views()), copies_(copies_for(problem, cold)) {
  for (int i = 0; i <= views_.count; ++i) {
    const View& view = i < views_.count ? views_.inputs[i] : views_.output;
    const bool packs = views_.packed && i == 1;
    Tensor tensor(view.dtype, view.shape, view.strides, i + 1, packs ? 1 : copies_, offset);
    for (Index copy = 0; packs && copy < copies_; ++copy)
      packed_.push_back(pack(weights_in(tensor.view()), {.device = problem.device()}));
    DeviceCopy device_copy(packs ? Device{} : problem.device(), tensor.memory());
    memory_.push_back({std::move(tensor), std::move(device_copy)});
  }
}

void Workload::reshape(const Problem& problem) {
  problem_ = problem;
  views_ = problem.views();
}

const PackedMatrix* Workload::advance() {
  const Index copy = std::exchange(next_, next_ + 1 == copies_ ? 0 : next_ + 1);
  const auto place = [&](View& view, const Memory& memory) {
    view.data = memory.tensor.data(copy);
    memory.device_copy.redirect(view);
  };
  for (int i = 0; i < views_.count; ++i) {
    views_.packed&& i == 1 ? void(views_.inputs[i].data = packed_[copy].storage().data())
                           : place(views_.inputs[i], memory_[i]);
  }
  place(views_.output, written());
  return views_.packed ? &packed_[copy] : nullptr;
}

Arguments Workload::take_turn() {
  advance();
  return problem_.visit([&](const auto& p) { return Arguments(p.arguments_for(views_)); });
}

void Workload::run(const Options& options) {
  call_operation(problem_, views_, advance(), options);
  wait_for(problem_.device());
}

void Workload::run_plan(const Plan& plan) {
  const auto stream = problem_.on_device() ? gpu::open_stream(problem_.device()) : nullptr;
  plan.kernel->run(problem_, plan, take_turn(), {.stream = stream.get()});
  if (stream) stream->wait();
}

void Workload::reset() {
  next_ = 0;
  const auto& [tensor, device_copy] = written();
  views_.in_place ? tensor.refill() : tensor.poison();
  device_copy.push(std::ssize(tensor.bytes()));
}

std::span<const std::byte> Workload::output() const {
  const std::span<const std::byte> bytes = written().tensor.bytes();
  written().device_copy.pull(std::ssize(bytes));
  return bytes;
}

std::optional<std::string> Workload::check(const Options& options) {
  const int threads = options.threads > 0 ? options.threads : default_threads();
  return check([&] { run(options); }, shortcuts_of(problem_, threads, options.plan));
}

std::optional<std::string> Workload::check(FunctionRef<void()> run, Shortcuts shortcuts,
                                           Index most_terms) {
  reset();
  run();
  output();
  OperandViews views = problem_.views();
  for (int i = 0; i < views.count; ++i) views.inputs[i].data = memory_[i].tensor.data(0);
  views.output.data = written().tensor.data(0);
  std::optional<Tensor> before;
  if (View& x = views.inputs[0]; views.in_place)
    x = before.emplace(x.dtype, x.shape, x.strides, 1).view();
  return find_error(problem_, views, shortcuts, most_terms);
}

void check_can_run(const Problem& problem) {
  const Index memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (const Index needed = footprint(problem); needed > memory)
    refuse(to_string(problem), " needs ", needed >> 20, " MB, and this machine has ", memory >> 20);
  if (problem.on_device()) {
    const gpu::DeviceInfo& device = gpu::info_of(problem.device());
    if (const Index needed = least_traffic(problem); needed > device.memory_bytes) {
      refuse(to_string(problem), " needs ", needed >> 20, " MB, and ", device.title(), " has ",
             device.memory_bytes >> 20);
    }
    modelled_plan(problem, 1);
  }
  if (may_overlap_itself(problem.views().output))
    refuse(to_string(problem), ": elements of the output share memory");
}

Index Workload::working_set() const {
  if (copies_ > 1) return beyond_cache_bytes(problem_.device());
  const Traffic traffic = problem_.traffic();
  return views_.in_place ? traffic.read[0] : traffic.total();
}

std::optional<Regions> Workload::regions() const {
  if (copies_ > 1 || problem_.on_device()) return std::nullopt;
  const auto start_of = [](std::span<std::byte> memory, Index bytes) {
    return memory.first(lesser(bytes, std::ssize(memory)));
  };
  const Traffic traffic = problem_.traffic();
  Regions regions{.written = start_of(written().tensor.memory(), traffic.written)};
  for (int i = 0; i < views_.count; ++i)
    regions.read[i] = start_of(memory_[i].tensor.memory(), traffic.read[i]);
  if (views_.packed) {
    const Buffer& panels = packed_[0].storage().panels;
    regions.read[1] = start_of(std::span(panels.data(), panels.size()), traffic.read[1]);
  }
  return regions;
}

}  // namespace cliffless
