#include "api/checks.hpp"
#include "api/packed_storage.hpp"
#include "api/placement.hpp"
#include "core/text.hpp"
#include "cpu/dense/panels.hpp"
#include "cpu/quant/panels.hpp"
#include "cpu/targets.hpp"
#include "gpu/weights.hpp"
#include "platform/numa.hpp"
#include "platform/parallel.hpp"

namespace cliffless {
namespace {

std::string name_of(cpu::Layout layout) {
  constexpr std::array kKinds = {"strided", "panels", "pairs", "quads", "blocks"};
  static_assert(kKinds.size() == static_cast<std::size_t>(cpu::Layout::Kind::blocks) + 1);
  return concat("cpu/", kKinds[static_cast<std::size_t>(layout.kind)], layout.width);
}

Index experts_in(const Dims& shape) { return shape.size() == 3 ? shape[0] : 1; }

/// From one matrix of a stack to the next. Each begins a cache line.
Index matrix_bytes(cpu::Layout layout, DType dtype, const Dims& shape) {
  const Index bytes = cpu::packed_bytes(layout, dtype, shape[shape.size() - 2], shape.back());
  return shape.size() == 3 ? round_up(bytes, kCacheLine) : bytes;
}

/// Calls visit(matrix, its offset when packed, threads for it). Many small ones are tasks.
template <class Void, class Visit>
void for_each_matrix(const BasicView<Void>& w, const Context& context, int threads, Visit visit) {
  if (w.rank() == 2) return visit(w, 0, threads);
  if (is_empty(w.shape)) return;
  const Index each = matrix_bytes(cpu::best_target().weights_layout(w.dtype), w.dtype, w.shape);
  const bool are_tasks = w.shape[0] >= Index{4} * threads;
  parallel_stretches(context, w.shape[0], are_tasks ? threads : 1, [&](Index i) {
    const void* data = static_cast<const std::byte*>(w.data) + bytes_of(w.dtype, i * w.strides[0]);
    visit(BasicView<Void>(const_cast<Void*>(data), w.dtype, {w.shape[1], w.shape[2]},
                          {w.strides[1], w.strides[2]}),
          i * each, are_tasks ? 1 : threads);
  });
}

void write_packed(const View& w, std::byte* memory, const Context& context, int threads) {
  const cpu::Target& target = cpu::best_target();
  const cpu::Layout layout = target.weights_layout(w.dtype);
  const Index each = matrix_bytes(layout, w.dtype, w.shape);
  for_each_matrix(w, context, threads, [&](const View& matrix, Index offset, int own) {
    std::byte* to = memory + offset;
    if (is_quantized(w.dtype)) {
      cpu::pack_quantized(target, matrix, to, context, own);
    } else {
      cpu::pack_panels(layout, matrix, to, context, own);
    }
    std::fill(to + matrix_bytes(layout, w.dtype, matrix.shape), to + each, std::byte{0});
  });
}

void check_rank(const char* op, const Dims& shape) {
  if (shape.size() != 2 && shape.size() != 3)
    refuse(op, ": w has shape ", shape,
           ", but weights have shape (N, K), or (E, N, K) for experts");
}

}  // namespace

PackedMatrix::PackedMatrix(std::shared_ptr<const Storage> storage) : storage_(std::move(storage)) {}

const PackedMatrix::Storage& PackedMatrix::storage() const {
  if (!storage_) refuse("a PackedMatrix was used after it was moved from");
  return *storage_;
}

DType PackedMatrix::dtype() const { return storage().dtype; }
Dims PackedMatrix::shape() const { return storage().shape; }
Device PackedMatrix::device() const { return storage().home ? storage().home->device : Device{}; }
std::int64_t PackedMatrix::bytes() const { return storage().bytes; }

PackedMatrix pack(const View& w, const Options& options) {
  check_weights({"pack", "w", w});
  check_rank("pack", w.shape);
  if (w.dtype == DType::f64) refuse("pack: w has type f64; convert it to f32, f16 or bf16");
  if (!options.plan.empty()) refuse("pack: there is one layout, so it takes no plan");
  const int threads = allowed_threads("pack", options);
  Placement placement("pack", options, {&w});
  if (gpu::Stream* stream = placement.stream()) {
    if (w.device.kind != Device::Kind::cpu) placement.input({"pack", "w", w});
    PackedMatrix::Storage storage{.dtype = w.dtype,
                                  .shape = w.shape,
                                  .bytes = gpu::packed_bytes(w.dtype, w.shape),
                                  .memory = gpu::pack_weights(*stream, w),
                                  .home = stream->home()};
    placement.finish();
    return PackedMatrix(std::make_shared<const PackedMatrix::Storage>(std::move(storage)));
  }
  Buffer panels(packed_size(w.dtype, w.shape));
  spread_over_nodes(panels);
  write_packed(w, panels.data(), {options.executor}, threads);
  return PackedMatrix(std::make_shared<const PackedMatrix::Storage>(
      PackedMatrix::Storage{w.dtype, w.shape, panels.size(), std::move(panels)}));
}

Index packed_size(DType dtype, const Dims& shape) {
  return experts_in(shape) * matrix_bytes(cpu::best_target().weights_layout(dtype), dtype, shape);
}

PackedMatrix pack_into(const View& w, std::byte* memory, Executor* executor, int threads) {
  auto storage = std::make_shared<const PackedMatrix::Storage>(
      PackedMatrix::Storage{.dtype = w.dtype,
                            .shape = w.shape,
                            .bytes = packed_size(w.dtype, w.shape),
                            .memory = {gpu::Handle(), memory}});
  write_packed(w, memory, {executor}, threads);
  return PackedMatrix(std::move(storage));
}

std::string packed_layout(DType dtype, Device device) {
  if (device.kind != Device::Kind::cpu) return std::string(name_of(device.kind));
  return name_of(cpu::best_target().weights_layout(dtype));
}

PackedMatrix borrow_packed(const View& bytes, DType dtype, const Dims& shape,
                           std::string_view layout) {
  const bool on_cpu = bytes.device.kind == Device::Kind::cpu;
  const cpu::Layout own = cpu::best_target().weights_layout(dtype);
  // 0.1.0 named a layout by its width alone, and kept bf16 in plain panels.
  const bool is_old = on_cpu && shape.size() == 2 && layout == concat("cpu/", own.width);
  const cpu::Layout given = is_old && own.kind == cpu::Layout::Kind::pairs
                                ? cpu::Layout{cpu::Layout::Kind::panels, own.width}
                                : own;
  if (const std::string needed = packed_layout(dtype, bytes.device); layout != needed && !is_old) {
    refuse("the weights were packed as '", layout, "', but ", to_string(bytes.device), " reads '",
           needed, "'; pack them where they are used");
  }
  check_weights({"linear", "w", View(&dtype, dtype, shape)});
  check_rank("linear", shape);
  const Index size = on_cpu ? experts_in(shape) * matrix_bytes(given, dtype, shape)
                            : gpu::packed_bytes(dtype, shape);
  // One matrix of a stack comes with its padding.
  const bool is_padded = on_cpu && bytes.shape == Dims{1, round_up(size, kCacheLine)};
  if ((bytes.shape != Dims{1, size} && !is_padded) || (size > 1 && bytes.strides[1] != 1)) {
    refuse("packed ", dtype, " weights ", shape, " are one row of ", size, " bytes, not ",
           bytes.shape, " with strides ", bytes.strides);
  }
  if (given != own) {
    const Buffer plain(bytes_of(dtype, shape[0] * shape[1]));
    const MutableView w(plain.data(), dtype, shape);
    cpu::unpack_panels(given, static_cast<const std::byte*>(bytes.data), w, {}, default_threads());
    return pack(w);
  }
  PackedMatrix::Storage storage{.dtype = dtype,
                                .shape = shape,
                                .bytes = size,
                                .memory = {gpu::Handle(), const_cast<void*>(bytes.data)}};
  if (!on_cpu) storage.home = {bytes.device, nullptr};
  return PackedMatrix(std::make_shared<const PackedMatrix::Storage>(std::move(storage)));
}

void unpack_rows(const PackedMatrix& packed, std::span<const Index> rows, std::byte* blocks) {
  const PackedMatrix::Storage& w = packed.storage();
  if (!is_quantized(w.dtype) || w.home || w.shape.size() != 2)
    refuse("embedding: the table is not a quantized matrix on the CPU");
  for (const Index row : rows) {
    if (row < 0 || row >= w.shape[0])
      refuse<std::out_of_range>("embedding: index ", row, " is out of range for ", w.shape[0],
                                " rows");
    cpu::unpack_row(cpu::best_target(), w.dtype, static_cast<const std::byte*>(w.data()), row,
                    w.shape[1], blocks);
    blocks += bytes_of(w.dtype, w.shape[1]);
  }
}

void unpack(const PackedMatrix& packed, const MutableView& w, const Options& options) {
  const View output = w;
  const Named named{"unpack", "the output", output};
  check_weights(named);
  check_on_host(named);
  if (w.dtype != packed.dtype() || w.shape != packed.shape()) {
    refuse("unpack: the weights are ", packed.dtype(), ' ', packed.shape(), ", but the output is ",
           w.dtype, ' ', w.shape);
  }
  const int threads = allowed_threads("unpack", options);
  if (is_empty(w.shape)) return;
  check_distinct(named);
  if (const std::optional<gpu::Home>& home = packed.storage().home) {
    return gpu::unpack_weights(
        *gpu::open_stream(home->device, {home->device.kind, home->queue.get()}),
        packed.storage().data(), w);
  }
  const cpu::Target& target = cpu::best_target();
  const auto* panels = static_cast<const std::byte*>(packed.storage().data());
  for_each_matrix(
      w, {options.executor}, threads, [&](const MutableView& matrix, Index offset, int own) {
        if (is_quantized(w.dtype))
          return cpu::unpack_quantized(target, panels + offset, matrix, {options.executor}, own);
        cpu::unpack_panels(target.weights_layout(w.dtype), panels + offset, matrix,
                           {options.executor}, own);
      });
}

}  // namespace cliffless
