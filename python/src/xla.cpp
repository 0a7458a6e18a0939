// The handler of cliffless.jax's FFI calls. XLA's own threads run it, without the GIL. Buffers are
// row-major; vmap puts axes in front of all of them, of size 1 where one is not mapped.
#include <cliffless/cliffless.hpp>
#include <cliffless/cuda.hpp>
#include <numeric>
#include <utility>

#include "api/packed_storage.hpp"
#include "bindings.hpp"
#include "core/dtype.hpp"
#include "core/scalar.hpp"
#include "platform/per_thread.hpp"
#include "xla_ffi.hpp"

namespace cliffless::python {
namespace {

/// XLA's code for each type, in the order of DType.
constexpr std::array kXlaTypes = {11, 12, 10, 16, 15, 18, 20, 19, 25, 24,
                                  33, 1,  2,  3,  4,  5,  6,  7,  8,  9};

class ForeignCall {
 public:
  ForeignCall(const xla::Frame& frame, Device device, Queue queue)
      : frame_(frame),
        device_(device),
        options_(options_of("jax", text("accuracy"), static_cast<int>(number<Index>("threads")),
                            text("plan"))) {
    options_.queue = queue;
  }

  void run() const {
    const std::string_view op = text("op");
    const View x = input(0);
    const MutableView y = view_of(*frame_.results.buffers[0]);
    if (op == "matmul") {
      matmul(operand(x, "a"), operand(input(1), "b"), y,
             {number<double>("alpha_real"), number<double>("alpha_imag")}, 0.0, options_);
    } else if (op == "linear") {
      const bool has_bias = frame_.arguments.size > 2;
      run_linear(x, input(1), has_bias ? std::optional(input(2)) : std::nullopt, y);
    } else if (op == "grouped_linear") {
      run_grouped_linear(x, input(1), y);
    } else if (op == "convert") {
      convert(x, y, flag("saturate") ? Overflow::saturate : Overflow::usual, options_);
    } else if (op == "softmax" || op == "log_softmax") {
      const auto axis = static_cast<int>(number<Index>("axis"));
      const MaskedRows masked = flag("zero_masked_rows") ? MaskedRows::zero : MaskedRows::nan;
      op == "softmax" ? softmax(x, y, axis, masked, options_)
                      : log_softmax(x, y, axis, masked, options_);
    } else if (op == "attention") {
      run_attention(x, y);
    } else if (op == "quantize") {
      quantize(x, {y.data, format(), x.shape, contiguous_strides(x.shape), device_}, options_);
    } else if (op == "dequantize") {
      dequantize({x.data, format(), y.shape, y.strides, device_}, y, options_);
    } else if (op == "unpack") {
      run_unpack(x, y);
    } else {
      refuse("cliffless ", version(), " has no operation '", op, "'");
    }
  }

 private:
  const void* attribute(std::string_view name) const {
    const xla::Attributes& all = frame_.attributes;
    for (Index i = 0; i < all.size; ++i) {
      if (name == std::string_view(all.names[i]->data, all.names[i]->size)) return all.values[i];
    }
    refuse("a call from XLA has no attribute '", name, "'");
  }

  std::string_view text(std::string_view name) const {
    const auto* value = static_cast<const xla::Text*>(attribute(name));
    return {value->data, value->size};
  }

  template <class T>
  T number(std::string_view name) const {
    return read_as<T>(static_cast<const xla::Scalar*>(attribute(name))->value);
  }

  bool flag(std::string_view name) const { return number<Index>(name) != 0; }

  DType format() const { return parse_dtype(text("format")).value(); }

  MutableView view_of(const xla::Buffer& buffer) const {
    const auto* type = std::ranges::find(kXlaTypes, buffer.dtype);
    if (type == kXlaTypes.end()) refuse("XLA's type ", buffer.dtype, " is not one of ours");
    Dims shape;
    for (Index axis = 0; axis < buffer.rank; ++axis) shape.push_back(buffer.dims[axis]);
    return {buffer.data, static_cast<DType>(type - kXlaTypes.begin()), shape,
            contiguous_strides(shape), device_};
  }

  View input(int index) const { return view_of(*frame_.arguments.buffers[index]); }

  /// Its attribute has a T if it is transposed, and a C if it is conjugated.
  View operand(View view, std::string_view name) const {
    view.conjugate = text(name).ends_with('C');
    return text(name).starts_with('T') ? view.transposed() : view;
  }

  /// One index of the first axis. An axis of 1 serves any index.
  template <class Void>
  static BasicView<Void> part(const BasicView<Void>& view, Index index) {
    const Index offset = view.shape[0] == 1 ? 0 : bytes_of(view.dtype, index * view.strides[0]);
    BasicView<Void> result(static_cast<std::byte*>(const_cast<void*>(view.data)) + offset,
                           view.dtype, {}, {}, view.device);
    for (int axis = 1; axis < view.rank(); ++axis) {
      result.shape.push_back(view.shape[axis]);
      result.strides.push_back(view.strides[axis]);
    }
    return result;
  }

  static Index count_of(const View& view, int axes) {
    return std::accumulate(view.shape.begin(), view.shape.begin() + axes, Index{1},
                           std::multiplies());
  }

  /// Mapped weights take a call each. If only x is mapped, its rows make one product.
  void run_linear(const View& x, View w, std::optional<View> bias, const MutableView& y) const {
    const int mapped = w.rank() - 2;
    if (count_of(w, mapped) != 1 || (bias && count_of(*bias, mapped) != 1)) {
      for (Index i = 0; i < y.shape[0]; ++i)
        run_linear(part(x, i), part(w, i), bias ? std::optional(part(*bias, i)) : bias, part(y, i));
      return;
    }
    for (int axis = 0; axis < mapped; ++axis) {
      w = part(w, 0);
      if (bias) bias = part(*bias, 0);
    }
    const Dims shape{y.shape.back(), x.shape.back()};
    if (!text("layout").empty())
      return linear(x, borrow_packed(w, format(), shape, text("layout")), y, bias, options_);
    if (!text("format").empty()) w = {w.data, format(), shape, contiguous_strides(shape), device_};
    linear(x, w, y, bias, options_);
  }

  void run_grouped_linear(const View& x, View w, const MutableView& y) const {
    const std::optional<View> bias =
        frame_.arguments.size > 3 ? std::optional(input(3)) : std::nullopt;
    const auto run = [&](const Weights& weights) {
      grouped_linear(x, weights, input(2), y, bias, Activation::none, {}, options_);
    };
    const Dims shape{number<Index>("experts"), y.shape.back(), x.shape.back()};
    if (!text("layout").empty()) return run(borrow_packed(w, format(), shape, text("layout")));
    if (!text("format").empty()) w = {w.data, format(), shape, contiguous_strides(shape), device_};
    run(w);
  }

  /// A quantized one comes as its bytes.
  View cache(int index, std::string_view format_name) const {
    View view = input(index);
    if (text(format_name).empty()) return view;
    view.dtype = parse_dtype(text(format_name)).value();
    view.shape.back() = view.shape.back() / size_of(view.dtype) * block_size(view.dtype);
    view.strides = contiguous_strides(view.shape);
    return view;
  }

  void run_attention(View q, const MutableView& y) const {
    AttentionSettings settings{.causal = flag("causal"), .scale = number<double>("scale")};
    if (flag("window")) settings.window = number<Index>("window");
    if (number<double>("softcap") != 0) settings.softcap = number<double>("softcap");
    int next = 3;
    if (flag("has_mask")) settings.mask = input(next++);
    if (flag("has_sinks")) settings.sinks = input(next);
    // Only the mask or the sinks may have been mapped.
    for (int axis = 0; axis + 3 < y.rank(); ++axis) {
      if (std::exchange(q.shape[axis], y.shape[axis]) == 1) q.strides[axis] = 0;
    }
    attend(q, cache(1, "k_format"), cache(2, "v_format"), y, settings);
  }

  /// Sinks have no batch, so each axis that vmap has put in front of them takes a loop.
  void attend(const View& q, const View& k, const View& v, const MutableView& y,
              const AttentionSettings& settings) const {
    if (!settings.sinks || settings.sinks->rank() == 1)
      return attention(q, k, v, y, settings, options_);
    for (Index i = 0; i < y.shape[0]; ++i) {
      AttentionSettings each = settings;
      each.sinks = part(*settings.sinks, i);
      if (settings.mask) each.mask = part(*settings.mask, i);
      attend(part(q, i), part(k, i), part(v, i), part(y, i), each);
    }
  }

  /// Quantized weights come out as their bytes.
  void run_unpack(const View& bytes, const MutableView& w) const {
    if (bytes.rank() > 2) {
      for (Index i = 0; i < w.shape[0]; ++i) run_unpack(part(bytes, i), part(w, i));
      return;
    }
    const Dims shape{w.shape[0], number<Index>("k")};
    unpack(borrow_packed(bytes, format(), shape, text("layout")),
           {w.data, format(), shape, contiguous_strides(shape), device_}, options_);
  }

  const xla::Frame& frame_;
  Device device_;
  Options options_;
};

/// XLA has most of the device's memory.
class XlaAllocator final : public Allocator {
 public:
  explicit XlaAllocator(const xla::Frame& frame) : frame_(frame) {}

  void* allocate(std::int64_t bytes) override {
    xla::Allocation asked{{sizeof(asked)}, frame_.context, static_cast<std::size_t>(bytes), 1};
    if (has_failed(frame_.api->allocate(&asked))) throw std::bad_alloc();
    return asked.data;
  }

  void release(void* memory, std::int64_t bytes) noexcept override {
    xla::Release given{{sizeof(given)}, frame_.context, static_cast<std::size_t>(bytes), memory};
    has_failed(frame_.api->release(&given));
  }

 private:
  bool has_failed(xla::Error* error) const {
    xla::ErrorDisposal disposal{{sizeof(disposal)}, error};
    if (error != nullptr) frame_.api->destroy_error(&disposal);
    return error != nullptr;
  }

  const xla::Frame& frame_;
};

template <Device::Kind kKind>
xla::Error* handle(xla::Frame* frame) noexcept {
  const xla::Api& api = *frame->api;
  if (xla::Extension* asked = frame->head.extension;
      asked != nullptr && asked->type == xla::kMetadataExtension) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataExtension*>(asked)->metadata;
    // XLA drops old minor versions after a year, though they only add to what we read.
    metadata.version = {{sizeof(xla::Version)}, 0, api.version.minor};
    metadata.traits = 0;
    return nullptr;
  }
  const auto fail = [&](const char* message, int code) {
    xla::ErrorArguments arguments{{sizeof(arguments)}, message, code};
    return api.create_error(&arguments);
  };
  xla::Query<void*> stream{{sizeof(stream)}, frame->context};
  xla::Query<std::int32_t> ordinal{{sizeof(ordinal)}, frame->context};
  Queue queue;
  XlaAllocator allocator(*frame);
  if constexpr (kKind == Device::Kind::cuda) {
    if (xla::Error* error = api.get_stream(&stream)) return error;
    if (xla::Error* error = api.get_device_ordinal(&ordinal)) return error;
    queue = cuda::stream(static_cast<CUstream_st*>(stream.answer));
    queue.allocator = &allocator;
  }
  constexpr const char* kNoMemory = "cliffless has no memory for its scratch space";
  if (!can_throw()) return fail(kNoMemory, xla::kResourceExhausted);
  try {
    ForeignCall(*frame, {kKind, ordinal.answer}, queue).run();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return fail(error.what(), xla::kInvalidArgument);
  } catch (const std::bad_alloc&) {
    return fail(kNoMemory, xla::kResourceExhausted);
  } catch (const std::exception& error) {
    return fail(error.what(), xla::kInternal);
  }
}

}  // namespace

void bind_xla(nb::module_& module) {
  module.def("xla_handler", [](bool on_cuda) {
    return nb::capsule(
        reinterpret_cast<void*>(on_cuda ? handle<Device::Kind::cuda> : handle<Device::Kind::cpu>));
  });
}

}  // namespace cliffless::python
