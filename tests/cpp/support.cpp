#include "support.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "core/dtype.hpp"
#include "core/problem_text.hpp"
#include "cpu/micro_kernel.hpp"
#include "gpu/opencl/objects.hpp"
#include "measure/reference.hpp"
#include "measure/workload.hpp"
#include "plan/planner.hpp"
#include "plan/table.hpp"

namespace cliffless::test {

Device tested_device() {
  const char* name = std::getenv("CLIFFLESS_TEST_DEVICE");
  return parse_device(name != nullptr ? name : "cpu");
}

bool on_emulated_cuda() {
  return on_cuda() && gpu::info_of(tested_device()).name.model.starts_with("Emulated");
}

Placed::Placed(const Guarded& host, Placement placement) : view(host.view()) {
  if (!on_device() || placement == Placement::misaligned) return;
  using namespace gpu::opencl;
  constexpr Flags kUseHostMemory = 8;
  const auto stream = gpu::open_stream(tested_device());
  Extent extent = byte_extent_of(view);
  // On CUDA it is no better aligned than it was.
  const Index skew = on_cuda() ? (std::bit_cast<Index>(view.data) + extent.first) % 16 : 0;
  extent = {extent.first - skew, extent.count + skew};
  host_ = {static_cast<std::byte*>(view.data) + extent.first,
           static_cast<std::size_t>(extent.count)};
  memory_ = on_emulated_cuda() ? gpu::Handle(host_.data(), [](void* /*kept*/) {})
            : stream->device().is_cpu
                ? own(cl().CreateBuffer(const_cast<void*>(stream->context()), kUseHostMemory,
                                        host_.size(), host_.data(), nullptr),
                      cl().ReleaseMemObject)
                : stream->allocate(extent.count, host_.data());
  view.data = memory_.get();
  view.offset = -extent.first;
  view.device = tested_device();
}

void Placed::fetch() const {
  if (memory_) gpu::open_stream(tested_device())->read(memory_.get(), 0, host_);
}

Guarded::Guarded(DType dtype, const Dims& shape, const Dims& strides, Placement placement,
                 std::uint64_t seed) {
  const Index page = sysconf(_SC_PAGESIZE);
  const bool empty = std::ranges::count(shape, 0) > 0;
  const Extent extent = empty ? Extent{0, 0} : extent_of(shape, strides);
  const Index bytes = bytes_of(dtype, extent.count);
  open_bytes_ = round_up(bytes + 1, page);
  const Index total = open_bytes_ + 2 * page;
  void* memory = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mapping_.reset(static_cast<std::byte*>(memory), [total](std::byte* p) { munmap(p, total); });
  open_ = mapping_.get() + page;
  mprotect(open_, open_bytes_, PROT_READ | PROT_WRITE);
  std::memset(open_, 0xFF, open_bytes_);
  std::byte* first = open_ + (placement == Placement::ends_at_guard ? open_bytes_ - bytes
                              : placement == Placement::misaligned  ? 1
                                                                    : 0);
  fill_random(first, dtype, extent.count, seed);
  view_ = MutableView(first - bytes_of(dtype, extent.first), dtype, shape, strides);
}

Guarded::Guarded(DType dtype, const Dims& shape, const std::vector<double>& values)
    : Guarded(dtype, shape, contiguous_strides(shape), Placement::ends_at_guard, 0) {
  fill(values);
}

void Guarded::for_each_part(FunctionRef<void(Index)> visit) const {
  const Index parts = is_complex(view_.dtype) ? 2 : 1;
  for_each_offset(view_.shape, view_.strides, [&](Index offset) {
    for (Index part = 0; part < parts; ++part) visit(parts * offset + part);
  });
}

void Guarded::fill(const std::vector<double>& values) const {
  std::size_t next = 0;
  for_each_part([&](Index offset) {
    set_element(view_.data, part_of(view_.dtype), offset, values[next++ % values.size()]);
  });
}

void Guarded::sprinkle(const std::vector<double>& values, std::uint64_t seed) const {
  if (values.empty() || is_quantized(view_.dtype)) return;
  std::vector<Index> places;
  for_each_part([&](Index offset) { places.push_back(offset); });
  Dice dice(seed + places.size());
  for (const double value : values)
    set_element(view_.data, part_of(view_.dtype), places[dice.between(0, std::ssize(places) - 1)],
                value);
}

void Guarded::make_read_only() const { mprotect(open_, open_bytes_, PROT_READ); }

std::vector<double> Guarded::values() const {
  std::vector<double> result;
  for_each_part([&](Index offset) {
    result.push_back(element_at(view_.data, part_of(view_.dtype), offset));
  });
  return result;
}

std::string Guarded::bytes() const {
  std::string result;
  const Index size = size_of(view_.dtype);
  for_each_offset(view_.shape, view_.strides, [&](Index offset) {
    result.append(static_cast<const char*>(view_.data) + offset * size, size);
  });
  return result;
}

std::string Guarded::surroundings() const {
  std::string result(reinterpret_cast<const char*>(open_), open_bytes_);
  const Index size = size_of(view_.dtype);
  const Index origin = static_cast<std::byte*>(view_.data) - open_;
  for_each_offset(view_.shape, view_.strides,
                  [&](Index offset) { std::memset(&result[origin + offset * size], 0, size); });
  return result;
}

std::string expect_right(const std::string& word, const Call& call) {
  SCOPED_TRACE(concat(word, " plan=", call.options.plan, " threads=", call.options.threads,
                      " alpha=", call.alpha, " beta=", call.beta));
  const auto problem = parse_problem(word, tested_device()).as<ProductProblem>();
  const OperandViews layout = problem.views();
  const auto make = [&](const View& like, std::uint64_t seed) {
    return Guarded(like.dtype, like.shape, like.strides, call.placement, seed);
  };
  const Guarded a = make(layout.inputs[0], 1);
  const Guarded b = make(layout.inputs[1], 2);
  const Guarded c = make(layout.output, 3);
  const Guarded old_c = make(layout.output, 3);
  const Guarded bias = make(View(nullptr, call.bias.value_or(DType::f32), {problem.n}), 4);
  a.sprinkle(call.special_values, 1);
  b.sprinkle(call.special_values, 2);
  for (const Guarded* input : {&a, &b, &bias}) input->make_read_only();
  if (call.beta == 0.0) c.fill({NAN});
  const std::string around = c.surroundings();

  ProductClaim claim{a.view(),  b.view(),     c.view(),        call.alpha,
                     call.beta, old_c.view(), problem.accuracy};
  Options options = tested(call.options);
  options.accuracy = problem.accuracy;
  claim.a.conjugate = layout.inputs[0].conjugate;
  claim.b.conjugate = layout.inputs[1].conjugate;
  claim.shortcuts = shortcuts_of(problem, options.threads > 0 ? options.threads : default_threads(),
                                 options.plan);
  Placed left(a, call.placement);
  Placed right(b, call.placement);
  const Placed result(c, call.placement);
  const Placed offsets(bias, call.placement);
  left.view.conjugate = layout.inputs[0].conjugate;
  right.view.conjugate = layout.inputs[1].conjugate;
  if (problem.op == ProductOp::matmul) {
    matmul(left.view, right.view, result.view, call.alpha, call.beta, options);
  } else {
    const View w = weights_in(right.view);
    const auto added = call.bias ? std::optional<View>(offsets.view) : std::nullopt;
    problem.packed
        ? linear(left.view, pack(weights_in(b.view()), tested()), result.view, added, options)
        : linear(left.view, w, result.view, added, options);
    claim.beta = call.bias ? 1 : 0;
    claim.addend = View(bias.view().data, bias.view().dtype, layout.output.shape);
    for (int axis = 0; axis + 1 < layout.output.rank(); ++axis) claim.addend.strides[axis] = 0;
  }
  result.fetch();
  EXPECT_EQ(find_error(claim, call.most_terms).value_or(""), "");
  EXPECT_TRUE(c.surroundings() == around) << "bytes outside the output changed";
  return c.bytes();
}

bool applies(const std::string& word, const std::string& plan) {
  try {
    choose_plan(parse_problem(word, tested_device()), 1, plan);
    return true;
  } catch (const std::invalid_argument& error) {
    if (std::strstr(error.what(), "does not apply") == nullptr) throw;
    return false;
  }
}

std::vector<std::string> kernels_for(const std::string& word) {
  std::vector<std::string> names;
  for (const Record& record : kernel_table(tested_device())) {
    if (record.preferred && std::ranges::count(names, record.kernel->family()) == 0 &&
        applies(word, record.kernel->name()))
      names.emplace_back(record.kernel->family());
  }
  return names;
}

std::vector<const Kernel*> real_product_kernels() {
  std::vector<const Kernel*> kernels;
  for (const Kernel* kernel : preferred_kernels(tested_device())) {
    const cpu::MicroKernel* record = kernel->micro_kernel(parse_problem("matmul:f32:64"));
    if (record != nullptr && !is_real(record->b_type)) continue;
    const std::string word =
        record == nullptr
            ? "matmul:f32:64"
            : concat("matmul:", record->b_type, ":64:a=", record->a_type,
                     ":c=", record->accumulator, record->is_relaxed ? ":relaxed" : "");
    if (applies(word, kernel->name())) kernels.push_back(kernel);
  }
  return kernels;
}

void expect_refusal(FunctionRef<void()> call, const std::vector<std::string>& words) {
  try {
    call();
    ADD_FAILURE() << "no error, where one should mention " << words.front();
  } catch (const std::invalid_argument& error) {
    for (const std::string& word : words)
      EXPECT_NE(std::strstr(error.what(), word.c_str()), nullptr)
          << error.what() << " lacks " << word;
  }
}

void expect_in_child(FunctionRef<void()> body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    body();
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace cliffless::test
