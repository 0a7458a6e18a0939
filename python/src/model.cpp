#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <cliffless/model.hpp>

#include "bindings.hpp"

namespace cliffless::python {
namespace {

/// A path need not be UTF-8.
nb::object text_with_paths(const char* text) { return nb::steal(PyUnicode_DecodeFSDefault(text)); }

/// Nor need a GGUF file's text. Other bytes become lone surrogates, as they do in paths.
nb::object text_of(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape");
  if (text == nullptr) throw nb::python_error();
  return nb::steal(text);
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::dict metadata_of(const Model& model) {
  nb::dict notes;
  for (const auto& [key, value] : model.metadata()) {
    if (PyDict_SetItem(notes.ptr(), text_of(key).ptr(), text_of(value).ptr()) != 0)
      throw nb::python_error();
  }
  return notes;
}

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
      .def("count", [](const Model& model) { return model.names().size(); })
      .def(
          "name",
          [](const Model& model, std::size_t index) { return text_of(model.names().at(index)); },
          "index"_a)
      .def(
          "contains",
          [](const Model& model, const nb::bytes& name) { return model.contains(view_of(name)); },
          "name"_a)
      .def("layers",
           [](const Model& model) {
             nb::list names;
             for (const std::string& name : model.layers()) names.append(text_of(name));
             return names;
           })
      .def("metadata", metadata_of)
      .def(
          "tensor",
          [](nb::handle self, const nb::bytes& name) {
            const auto [w, order] = nb::cast<const Model&>(self).reordered(view_of(name));
            const View columns(order.data(), DType::i64, {std::ssize(order)});
            return nb::make_tuple(read_only_weights(w, self),
                                  order.empty() ? nb::none() : borrowed_array(columns, self));
          },
          "name"_a);
}

}  // namespace cliffless::python
