#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cliffless/model.hpp>

#include "bindings.hpp"

namespace cliffless::python {
namespace {

/// A path need not be UTF-8.
nb::object text_with_paths(const char* text) { return nb::steal(PyUnicode_DecodeFSDefault(text)); }

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const FormatError& error) {
    PyErr_SetObject(PyExc_ValueError, text_with_paths(error.what()).ptr());
  } catch (const std::filesystem::filesystem_error& error) {
    const nb::tuple arguments = nb::make_tuple(error.code().value(), error.code().message(),
                                               text_with_paths(error.path1().c_str()));
    PyErr_SetObject(PyExc_OSError, arguments.ptr());
  }
}

}  // namespace

void bind_model(nb::module_& module) {
  using namespace nb::literals;
  nb::register_exception_translator(translate);
  nb::class_<Model>(module, "ModelFiles")
      .def(
          "__init__",
          [](Model* place, const std::filesystem::path& path) {
            new (place) Model(without_gil([&] { return load(path); }));
          },
          "path"_a)
      .def("names", &Model::names)
      .def("metadata", &Model::metadata)
      .def(
          "tensor",
          [](nb::handle self, std::string_view name) {
            return read_only_weights(nb::cast<const Model&>(self).at(name), self);
          },
          "name"_a);
}

}  // namespace cliffless::python
