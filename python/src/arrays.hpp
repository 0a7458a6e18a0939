// Arrays as views, and back. NumPy's own C API is used because the buffer protocol and
// DLPack cannot describe ml_dtypes arrays, and cost more than a small product does.
#pragma once

#include <nanobind/nanobind.h>

#include <cliffless/view.hpp>
#include <memory>
#include <optional>

#include "core/text.hpp"

namespace cliffless::python {

namespace nb = nanobind;

/// Call once, before the rest.
void import_array_libraries();

/// A view, and the array that keeps it alive.
struct Array {
  nb::object object;
  MutableView view;
  /// What the array has exported, if anything.
  std::shared_ptr<void> exported{};
  bool is_tensor = false;
};

template <class... Parts>
[[noreturn]] void refuse_type(const Parts&... parts) {
  throw nb::type_error(concat(parts...).c_str());
}

bool is_array(nb::handle value);

/// Nothing is an instance of a class whose module has not been imported.
bool is_instance(nb::handle value, const char* module, const char* name);

nb::list to_list(const Dims& numbers);
Dims dims_of(nb::handle numbers);

void check_rank(const char* op, const char* name, int rank);

/// The types that an argument may have: `is_real`, those and the complex ones, `is_float`, uint8,
/// the real ones and bool, or integers.
enum class Types { real, numbers, floats, bytes, masks, integers };

/// An array of NumPy, PyTorch or PyOpenCL, one on a CUDA device, or anything that np.asarray makes
/// one of. Arrays are not copied.
Array as_input(const char* op, const char* name, nb::handle value, Types types = Types::real);

/// The same, converted to f32.
Array as_f32(const char* op, const char* name, nb::handle value);

/// As `as_input`, or a QuantizedMatrix.
Array as_weights(const char* op, nb::handle value, const char* name = "w");

/// A uint8 array.
Array as_bytes(const char* op, nb::handle value);

Array new_array(DType dtype, const Dims& shape);
/// A QuantizedMatrix if the type is quantized.
Array new_weights(DType dtype, const Dims& shape, nb::handle like_tensor = {});
nb::object read_only_weights(const View& view, nb::handle owner);

/// `out` if it is given, else a new array of `out_dtype`, or failing that of `usual`: NumPy's,
/// unless there is a `place`, which is a PyOpenCL queue, a tensor, or an array on a CUDA device.
Array as_output(const char* op, nb::handle out, nb::handle out_dtype, DType usual,
                const Dims& shape, Types types = Types::real, nb::handle place = {});

/// Where a writable array's elements go if they are converted to `dtype` in place.
Array front_of(const char* op, nb::handle x, nb::handle dtype);

/// An array on memory that `owner` keeps alive.
nb::object borrowed_array(const View& view, nb::handle owner, bool is_writable = false);

/// A new array as an operation returns it: as a scalar if it has no axes.
nb::object returned(Array array);

nb::object numpy_dtype(DType dtype);

}  // namespace cliffless::python
