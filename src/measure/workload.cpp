#include "measure/workload.hpp"

#include <unistd.h>

#include <cliffless/cliffless.hpp>
#include <utility>

#include "api/packed_storage.hpp"
#include "core/overlap.hpp"
#include "core/problem_text.hpp"
#include "core/text.hpp"
#include "cpu/micro_kernel.hpp"
#include "measure/reference.hpp"
#include "measure/tensor_reference.hpp"
#include "plan/planner.hpp"

namespace cliffless {
namespace {

/// With no data.
View view_of(const Problem& problem, const Operand& operand, Index rows, Index cols) {
  View view(nullptr, operand.dtype, problem.batch);
  for (int axis = 0; axis < view.rank(); ++axis) view.strides[axis] = operand.batch_strides[axis];
  view.conjugate = operand.conjugate;
  view.shape.push_back(rows);
  view.shape.push_back(cols);
  view.strides.push_back(operand.row_stride);
  view.strides.push_back(operand.col_stride);
  return view;
}

View placed(View view, const Tensor& on) {
  view.data = on.data(0);
  return view;
}

Index copies_for(const Problem& problem, bool cold) {
  if (!cold) return 1;
  const Index bytes = beyond_cache_bytes(problem.device);
  const Index wanted = ceil_div(bytes, least_traffic(problem) + 3 * kCacheLine);
  // On a device, each packed copy is a buffer of its own.
  return lesser(wanted, problem.on_device()
                            ? lesser(ceil_div(bytes, footprint(problem) / 2 + 1), 4096)
                            : ceil_div(8 * bytes, footprint(problem)));
}

}  // namespace

OperandViews views_of(const Problem& p) {
  if (!is_product(p.op)) return {view_of(p, p.a, p.m, p.n), View(), view_of(p, p.c, p.m, p.n)};
  const Operand unpacked{.dtype = p.b.dtype, .row_stride = 1, .col_stride = p.k};
  return {view_of(p, p.a, p.m, p.k), view_of(p, p.packed ? unpacked : p.b, p.k, p.n),
          view_of(p, p.c, p.m, p.n)};
}

View weights_in(const View& b) {
  const int last = b.rank() - 1;
  View w = b;
  w.shape = {b.shape[last], b.shape[last - 1]};
  w.strides = {b.strides[last], b.strides[last - 1]};
  return w;
}

Shortcuts shortcuts_of(const Problem& problem, const Plan& plan) {
  const cpu::MicroKernel* kernel = plan.kernel->micro_kernel(problem);
  return {plan.kernel->levels(plan),
          may_round_activations(problem) && kernel != nullptr && kernel->a_type == DType::bf16};
}

Shortcuts shortcuts_of(const Problem& problem, int threads, std::string_view forced) {
  if (problem.accuracy == Accuracy::strict) return {};
  return shortcuts_of(problem, choose_plan(problem, threads, forced));
}

Index footprint(const Problem& problem) {
  const auto bytes = [](const View& view) {
    return bytes_of(view.dtype, extent_of(view.shape, view.strides).count);
  };
  const OperandViews views = views_of(problem);
  return bytes(views.a) + (problem.packed ? 2 : 1) * bytes(views.b) + bytes(views.c);
}

bool fits_in(const Problem& problem, const Problem& room) {
  const auto fits = [](const View& view, const View& in) {
    const Extent extent = extent_of(view.shape, view.strides);
    const Extent available = extent_of(in.shape, in.strides);
    return view.dtype == in.dtype && extent.first == available.first &&
           extent.count <= available.count;
  };
  const OperandViews views = views_of(problem);
  const OperandViews rooms = views_of(room);
  return problem.op == room.op && problem.device == room.device &&
         problem.in_place == room.in_place && problem.packed == room.packed &&
         (!problem.packed || (problem.n == room.n && problem.k == room.k)) &&
         fits(views.a, rooms.a) && fits(views.b, rooms.b) && fits(views.c, rooms.c);
}

Workload::Workload(const Problem& problem, bool cold, Index offset)
    : Workload(problem, views_of(problem), copies_for(problem, cold), offset) {}

Workload::Workload(const Problem& problem, const OperandViews& views, Index copies, Index offset)
    : problem_(problem),
      copies_(copies),
      a_(views.a.dtype, views.a.shape, views.a.strides, 1, copies, offset),
      b_(views.b.dtype, views.b.shape, views.b.strides, 2, problem.packed ? 1 : copies, offset),
      c_(views.c.dtype, views.c.shape, views.c.strides, 3, copies, offset),
      device_copies_{{{problem.device, a_.memory()},
                      {problem.packed ? Device{} : problem.device, b_.memory()},
                      {problem.device, c_.memory()}}} {
  set_views(views);
  for (Index copy = 0; problem.packed && copy < copies_; ++copy)
    packed_.push_back(pack(b_view_, {.device = problem.device}));
}

void Workload::set_views(const OperandViews& views) {
  a_view_ = placed(views.a, a_);
  b_view_ = placed(problem_.op == Op::linear ? weights_in(views.b) : views.b, b_);
  c_view_ = MutableView(c_.data(0), views.c.dtype, views.c.shape, views.c.strides);
}

void Workload::reshape(const Problem& problem) {
  problem_ = problem;
  set_views(views_of(problem));
}

void run_on_tensors(const Problem& problem, const View& x, const MutableView& y,
                    const Options& options) {
  if (problem.op == Op::convert)
    return convert(x, y, problem.saturate ? Overflow::saturate : Overflow::usual, options);
  problem.op == Op::softmax ? softmax(x, y, -1, options) : log_softmax(x, y, -1, options);
}

Arguments Workload::take_turn() {
  const Index copy = std::exchange(next_, next_ + 1 == copies_ ? 0 : next_ + 1);
  a_view_.data = a_.data(copy);
  b_view_.data = problem_.packed ? packed_[copy].storage().data() : b_.data(copy);
  c_view_.data = (problem_.in_place ? a_ : c_).data(copy);
  device_copies_[0].redirect(a_view_);
  device_copies_[1].redirect(b_view_);
  device_copies_[problem_.in_place ? 0 : 2].redirect(c_view_);
  return {.a = a_view_.data,
          .b = b_view_.data,
          .c = c_view_.data,
          .offsets = {a_view_.offset, b_view_.offset, c_view_.offset}};
}

void Workload::call(const Options& options, Index copy) const {
  if (!is_product(problem_.op)) return run_on_tensors(problem_, a_view_, c_view_, options);
  if (problem_.op == Op::matmul) return matmul(a_view_, b_view_, c_view_, options);
  problem_.packed ? linear(a_view_, packed_[copy], c_view_, {}, options)
                  : linear(a_view_, b_view_, c_view_, {}, options);
}

void Workload::run(const Options& options) {
  const Index copy = next_;
  take_turn();
  call(options, copy);
  wait_for(problem_.device);
}

void Workload::run_plan(const Plan& plan) {
  const auto stream = problem_.on_device() ? gpu::open_stream(problem_.device) : nullptr;
  plan.kernel->run(problem_, plan, take_turn(), {.stream = stream.get()});
  if (stream) stream->wait();
}

void Workload::reset() {
  next_ = 0;
  problem_.in_place ? a_.refill() : c_.poison();
  device_copies_[problem_.in_place ? 0 : 2].push(std::ssize((problem_.in_place ? a_ : c_).bytes()));
}

std::span<const std::byte> Workload::output() const {
  const std::span<const std::byte> bytes = (problem_.in_place ? a_ : c_).bytes();
  device_copies_[problem_.in_place ? 0 : 2].pull(std::ssize(bytes));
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
  const OperandViews views = views_of(problem_);
  const View c = placed(views.c, problem_.in_place ? a_ : c_);
  if (is_product(problem_.op)) {
    return find_error({.a = placed(views.a, a_),
                       .b = placed(views.b, b_),
                       .c = c,
                       .accuracy = problem_.accuracy,
                       .shortcuts = shortcuts},
                      most_terms);
  }
  if (!problem_.in_place) return find_error(problem_, placed(views.a, a_), c, most_terms / 16);
  const Tensor before(a_view_.dtype, a_view_.shape, a_view_.strides, 1);
  return find_error(problem_, before.view(), c, most_terms / 16);
}

void check_can_run(const Problem& problem) {
  const Index memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (const Index needed = footprint(problem); needed > memory)
    refuse(to_string(problem), " needs ", needed >> 20, " MB, and this machine has ", memory >> 20);
  if (problem.on_device()) {
    const gpu::DeviceInfo& device = gpu::info_of(problem.device);
    if (const Index needed = least_traffic(problem); needed > device.memory_bytes) {
      refuse(to_string(problem), " needs ", needed >> 20, " MB, and ", device.title(), " has ",
             device.memory_bytes >> 20);
    }
    modelled_plan(problem, 1);
  }
  if (may_overlap_itself(views_of(problem).c))
    refuse(to_string(problem), ": elements of the output share memory");
}

Index Workload::working_set() const {
  if (copies_ > 1) return beyond_cache_bytes(problem_.device);
  const Traffic traffic = traffic_of(problem_);
  return problem_.in_place ? traffic.read[0] : traffic.total();
}

std::optional<Regions> Workload::regions() const {
  if (copies_ > 1 || problem_.on_device()) return std::nullopt;
  const auto start_of = [](std::span<std::byte> memory, Index bytes) {
    return memory.first(lesser(bytes, std::ssize(memory)));
  };
  const Traffic traffic = traffic_of(problem_);
  const std::span<std::byte> b = problem_.packed ? std::span(packed_[0].storage().panels.data(),
                                                             packed_[0].storage().panels.size())
                                                 : b_.memory();
  return Regions{{start_of(a_.memory(), traffic.read[0]), start_of(b, traffic.read[1])},
                 start_of((problem_.in_place ? a_ : c_).memory(), traffic.written)};
}

}  // namespace cliffless
