#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <utility>

#include "core/dtype.hpp"
#include "core/extent.hpp"
#include "cuda.hpp"
#include "opencl.hpp"
#include "torch.hpp"

namespace cliffless::python {
namespace {

/// In the order of DType.
constexpr std::array kNumpyNames = {
    "float32",        "float64",       "float16",     "bfloat16",        "complex64",
    "complex128",     "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz",
    "float8_e8m0fnu", "bool",          "int8",        "int16",           "int32",
    "int64",          "uint8",         "uint16",      "uint32",          "uint64"};

std::array<PyArray_Descr*, kNumpyNames.size()> descriptors;

/// A new reference, which NumPy's constructors take over.
PyArray_Descr* descriptor_of(DType dtype) {
  PyArray_Descr* descriptor = descriptors[static_cast<std::size_t>(dtype)];
  Py_INCREF(descriptor);
  return descriptor;
}

nb::object checked(PyObject* created) {
  if (created == nullptr) throw nb::python_error();
  return nb::steal(created);
}

bool allows(Types types, DType dtype) {
  if (types == Types::masks && dtype == DType::boolean) return true;
  if (types == Types::integers) return dtype >= DType::i8 && dtype <= DType::u64;
  return types == Types::floats ? is_float(dtype)
                                : is_real(types == Types::numbers ? part_of(dtype) : dtype);
}

DType dtype_among(Types types, const char* op, const char* name, PyArray_Descr* descriptor) {
  if (types == Types::bytes) return DType::u8;
  for (std::size_t index = 0; index < descriptors.size(); ++index) {
    // NumPy has two numbers for integers of 64 bits.
    const int own = descriptors[index]->type_num;
    if ((types == Types::integers ? PyArray_EquivTypenums(descriptor->type_num, own) == 0
                                  : descriptor->type_num != own) ||
        !allows(types, static_cast<DType>(index)))
      continue;
    if (!PyArray_ISNBO(descriptor->byteorder)) {
      refuse_type(op, ": ", name, " is byte-swapped; convert it to native byte order with ",
                  ".astype(x.dtype.newbyteorder('='))");
    }
    return static_cast<DType>(index);
  }
  const nb::str spelt(nb::handle(reinterpret_cast<PyObject*>(descriptor)));
  if (types == Types::integers)
    refuse_type(op, ": ", name, " has dtype ", spelt.c_str(), "; convert it to integers");
  refuse_type(op, ": ", name, " has dtype ", spelt.c_str(), ", not float32, float64, float16",
              types == Types::floats    ? ", bfloat16, float8_e4m3fn or float8_e5m2; "
              : types == Types::numbers ? ", bfloat16, complex64 or complex128; "
              : types == Types::masks   ? ", bfloat16 or bool; "
                                        : " or bfloat16; ",
              !PyTypeNum_ISCOMPLEX(descriptor->type_num)
                  ? "convert it first, as with np.asarray(x).astype(np.float32)"
              : types == Types::numbers ? "convert it first, as with x.astype(np.complex128)"
                                        : "take its real and imaginary parts apart");
}

/// `extent` and `stride` give an axis's, the latter in bytes.
template <class Extent, class Stride>
void set_axes(const char* op, const char* name, MutableView& view, int rank, const Extent& extent,
              const Stride& stride) {
  check_rank(op, name, rank);
  const int shift = __builtin_ctzll(size_of(view.dtype));
  for (int axis = 0; axis < rank; ++axis) {
    if (extent(axis) > 1 && (stride(axis) & (size_of(view.dtype) - 1)) != 0) {
      refuse(op, ": a stride of ", name,
             " is not a whole number of elements; copy it with np.ascontiguousarray");
    }
    view.shape.push_back(extent(axis));
    view.strides.push_back(stride(axis) >> shift);
  }
}

Array view_of(const char* op, const char* name, nb::object object, Types types = Types::real) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  Array result{std::move(object), {}};
  result.view.data = PyArray_DATA(array);
  result.view.dtype = dtype_among(types, op, name, PyArray_DESCR(array));
  set_axes(
      op, name, result.view, PyArray_NDIM(array),
      [&](int axis) { return PyArray_DIM(array, axis); },
      [&](int axis) { return PyArray_STRIDE(array, axis); });
  return result;
}

Array opencl_view_of(const char* op, const char* name, nb::handle array, Types types) {
  const nb::object parts = opencl_helper("describe")(array);
  Array result{nb::borrow(array), {}};
  result.view.device.kind = Device::Kind::opencl;
  result.view.data = PyLong_AsVoidPtr(nb::object(parts[0]).ptr());
  result.view.offset = nb::cast<std::int64_t>(parts[1]);
  const nb::object dtype = parts[2];
  result.view.dtype = dtype_among(types, op, name, reinterpret_cast<PyArray_Descr*>(dtype.ptr()));
  const auto axes = [&](int part) {
    return [numbers = nb::object(parts[part])](int axis) {
      return nb::cast<std::int64_t>(numbers[axis]);
    };
  };
  set_axes(op, name, result.view, static_cast<int>(nb::len(nb::object(parts[3]))), axes(3),
           axes(4));
  return result;
}

bool is_foreign(nb::handle value) {
  return !is_array(value) && (is_tensor(value) || is_opencl_array(value) || is_cuda_array(value));
}

Array foreign_view_of(const char* op, const char* name, nb::handle array, Types types) {
  if (!is_tensor(array) && is_opencl_array(array)) return opencl_view_of(op, name, array, types);
  Array result = (is_tensor(array) ? tensor_view_of : cuda_view_of)(op, name, array);
  if (types == Types::bytes && result.view.dtype != DType::u8)
    refuse_type(op, ": the data of ", name, " has type ", result.view.dtype, ", not uint8");
  dtype_among(types, op, name, descriptors[static_cast<std::size_t>(result.view.dtype)]);
  return result;
}

/// An array that a call may write to.
Array writable(const char* op, const char* name, nb::handle value, Types types) {
  if (!is_array(value) && is_instance(value, "jax", "Array"))
    refuse(op, ": ", name, " is a JAX array, which cannot change; have a new one made");
  if (is_foreign(value)) return foreign_view_of(op, name, value, types);
  if (!is_array(value))
    refuse_type(op, ": ", name, " must be a NumPy array, a tensor or an array on a device, not ",
                nb::inst_name(value).c_str());
  if (!PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(value.ptr())))
    refuse(op, ": ", name, " is read-only; pass a writable array, or have a new one made");
  return view_of(op, name, nb::borrow(value), types);
}

/// Whether it has no gaps, in C's order or in Fortran's.
bool is_contiguous(const View& view) {
  const auto in_order = [&](bool backwards) {
    Index stride = 1;
    for (int i = 0; i < view.rank(); ++i) {
      const int axis = backwards ? view.rank() - 1 - i : i;
      if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
      stride *= view.shape[axis];
    }
    return true;
  };
  return is_empty(view.shape) || in_order(true) || in_order(false);
}

/// Only `convert` takes the 8-bit types, and its argument has another name.
const char* dtype_argument(Types types) { return types == Types::floats ? "dtype" : "out_dtype"; }

DType requested_dtype(const char* op, nb::handle dtype, Types types) {
  if (nb::isinstance<nb::str>(dtype)) {
    const std::optional<DType> ours = parse_dtype(nb::borrow<nb::str>(dtype).c_str());
    if (ours && allows(types, *ours)) return *ours;  // First, since NumPy's "f16" has 16 bytes.
  }
  const nb::object given = is_instance(dtype, "torch", "dtype")
                               ? nb::str(dtype).attr("removeprefix")("torch.")
                               : nb::borrow(dtype);
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(given.ptr(), &descriptor) == 0) throw nb::python_error();
  const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(descriptor));
  return dtype_among(types, op, dtype_argument(types), descriptor);
}

nb::object make_array(DType dtype, const Dims& shape, void* data, int flags = 0) {
  std::array<npy_intp, kMaxRank> extents{};
  std::copy(shape.begin(), shape.end(), extents.begin());
  return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor_of(dtype), shape.size(),
                                      extents.data(), nullptr, data, flags, nullptr));
}

nb::object owned_by(nb::handle owner, nb::object array) {
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.inc_ref().ptr()) !=
      0)
    throw nb::python_error();
  return array;
}

}  // namespace

void import_array_libraries() {
  if (_import_array() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");
  for (std::size_t i = 0; i < kNumpyNames.size(); ++i) {
    if (PyArray_DescrConverter(nb::str(kNumpyNames[i]).ptr(), &descriptors[i]) == 0)
      throw nb::python_error();
  }
}

bool is_array(nb::handle value) { return PyArray_Check(value.ptr()) != 0; }

bool is_instance(nb::handle value, const char* module, const char* name) {
  const nb::handle loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  return loaded.is_valid() && nb::hasattr(loaded, name) && nb::isinstance(value, loaded.attr(name));
}

Dims dims_of(nb::handle numbers) {
  Dims dims;
  for (const nb::handle number : nb::tuple(numbers)) dims.push_back(nb::cast<std::int64_t>(number));
  return dims;
}

nb::list to_list(const Dims& numbers) {
  nb::list list;
  for (const std::int64_t number : numbers) list.append(number);
  return list;
}

void check_rank(const char* op, const char* name, int rank) {
  if (rank > kMaxRank)
    refuse(op, ": ", name, " has ", rank, " dimensions, and the limit is 8; reshape it");
}

Array as_input(const char* op, const char* name, nb::handle value, Types types) {
  if (is_array(value)) return view_of(op, name, nb::borrow(value), types);
  if (is_foreign(value)) return foreign_view_of(op, name, value, types);
  return view_of(op, name, checked(PyArray_FROM_O(value.ptr())), types);
}

Array as_f32(const char* op, const char* name, nb::handle value) {
  return view_of(op, name,
                 checked(PyArray_FromAny(value.ptr(), descriptor_of(DType::f32), 0, 0,
                                         NPY_ARRAY_FORCECAST, nullptr)));
}

Array as_bytes(const char* op, nb::handle value) {
  if (is_foreign(value)) return foreign_view_of(op, "w", value, Types::bytes);
  return view_of(op, "w",
                 checked(PyArray_FromAny(value.ptr(), descriptor_of(DType::u8), 1, 0, 0, nullptr)),
                 Types::bytes);
}

Array new_array(DType dtype, const Dims& shape) {
  nb::object fresh = make_array(dtype, shape, nullptr);
  void* data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(fresh.ptr()));
  return {std::move(fresh), MutableView(data, dtype, shape)};
}

Array as_output(const char* op, nb::handle out, nb::handle out_dtype, DType usual,
                const Dims& shape, Types types, nb::handle place) {
  const DType dtype = out_dtype.is_none() ? usual : requested_dtype(op, out_dtype, types);
  if (out.is_none() && !place) return new_array(dtype, shape);
  if (out.is_none() && is_tensor(place)) return new_tensor(place, dtype, shape);
  if (out.is_none()) {
    const nb::object empty = is_opencl_queue(place) ? opencl_helper("empty") : cuda_helper("empty");
    return as_input(op, "out", empty(place, numpy_dtype(dtype), to_list(shape)), types);
  }
  Array result = writable(op, "out", out, types);
  if (!out_dtype.is_none() && result.view.dtype != dtype) {
    refuse(op, ": out has type ", result.view.dtype, " but ", dtype_argument(types), " is ", dtype,
           "; pass only one of them");
  }
  return result;
}

Array front_of(const char* op, nb::handle x, nb::handle dtype) {
  const Array array = writable(op, "in place, x", x, Types::floats);
  MutableView view = array.view;
  const DType from = std::exchange(view.dtype, requested_dtype(op, dtype, Types::floats));
  if (size_of(view.dtype) > size_of(from))
    refuse(op, ": ", view.dtype, " is wider than x's ", from, ", so it does not fit in place");
  if (size_of(view.dtype) < size_of(from) && !is_contiguous(view)) {
    refuse(op, ": x with shape ", view.shape, " and strides ", view.strides,
           " is not contiguous, so it cannot narrow in place");
  }
  Dims strides = view.strides;
  for (int axis = 0; axis < view.rank(); ++axis) strides[axis] *= size_of(view.dtype);
  if (!is_array(x)) {
    const auto helper = array.is_tensor                          ? tensor_helper
                        : view.device.kind == Device::Kind::cuda ? cuda_helper
                                                                 : opencl_helper;
    return {helper("retyped")(x, numpy_dtype(view.dtype), to_list(strides)), view};
  }
  return {owned_by(x, checked(PyArray_NewFromDescr(&PyArray_Type, descriptor_of(view.dtype),
                                                   view.rank(), view.shape.begin(), strides.begin(),
                                                   view.data, NPY_ARRAY_WRITEABLE, nullptr))),
          view};
}

nb::object borrowed_array(const View& view, nb::handle owner, bool is_writable) {
  return owned_by(owner, make_array(view.dtype, view.shape, const_cast<void*>(view.data),
                                    is_writable ? NPY_ARRAY_WRITEABLE : 0));
}

nb::object returned(Array array) {
  if (!is_array(array.object)) return std::move(array.object);
  return checked(PyArray_Return(reinterpret_cast<PyArrayObject*>(array.object.release().ptr())));
}

nb::object numpy_dtype(DType dtype) {
  return nb::steal(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
}

}  // namespace cliffless::python
