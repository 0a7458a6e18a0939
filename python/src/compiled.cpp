// A packed layer as Inductor's code calls it. That has checked its tensors and made room for the
// result, so the call takes their addresses, and none of the usual conversions.
#include <bit>

#include "api/packed_storage.hpp"
#include "bindings.hpp"
#include "core/dtype.hpp"
#include "torch.hpp"

namespace cliffless::python {
namespace {

DType dtype_named(std::string_view name) { return parse_dtype(name).value(); }

class CompiledLayer {
 public:
  /// The types are those of x, w, the gate, the bias and the result.
  CompiledLayer(nb::handle types, Index n, Index k, std::optional<std::string_view> activation,
                std::string_view accuracy)
      : shape_{n, k},
        activation_(activation_of("linear", activation)),
        options_(options_of("linear", accuracy, {}, {})) {
    for (std::size_t i = 0; i < types_.size(); ++i)
      types_[i] = dtype_named(nb::cast<std::string_view>(types[i]));
  }

  /// x and the result are contiguous. The address of an absent operand is 0.
  void run(Index rows, Index x, Index w, Index gate, Index bias, Index y) const {
    const auto at = [](Index address) { return std::bit_cast<void*>(address); };
    const auto packed = [&](DType dtype, Index address) {
      return PackedMatrix::Storage{.dtype = dtype,
                                   .shape = shape_,
                                   .bytes = packed_size(dtype, shape_),
                                   .memory = {gpu::Handle(), at(address)}};
    };
    const std::array storages = {packed(types_[1], w), packed(types_[2], gate)};
    const auto weights = [&](std::size_t i) {
      Weights each(View(storages[i].data(), storages[i].dtype, shape_));
      each.packed = &storages[i];
      return each;
    };
    OpenMpTeam team = torch_team();
    Options options = options_;
    options.executor = &team;
    without_gil([&] {
      linear(View(at(x), types_[0], {rows, shape_[1]}), weights(0),
             MutableView(at(y), types_[4], {rows, shape_[0]}),
             bias != 0 ? std::optional(View(at(bias), types_[3], {shape_[0]})) : std::nullopt,
             activation_, gate != 0 ? std::optional(weights(1)) : std::nullopt, options);
    });
  }

 private:
  std::array<DType, 5> types_{};
  Dims shape_;
  Activation activation_;
  Options options_;
};

}  // namespace

void bind_compiled(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<CompiledLayer>(module, "CompiledLayer")
      .def(nb::init<nb::handle, Index, Index, std::optional<std::string_view>, std::string_view>(),
           "types"_a, "n"_a, "k"_a, "activation"_a.none(), "accuracy"_a)
      .def("run", &CompiledLayer::run);
}

}  // namespace cliffless::python
