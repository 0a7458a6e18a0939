// Every function of the extension first makes sure that its thread can throw.
#include <unordered_map>

#include "bindings.hpp"
#include "platform/per_thread.hpp"

namespace cliffless::python {
namespace {

/// nanobind's own entry to each function. It is written only on import.
std::unordered_map<PyObject*, vectorcallfunc>& entries() {
  static auto* all = new std::unordered_map<PyObject*, vectorcallfunc>;
  return *all;
}

PyObject* enter(PyObject* function, PyObject* const* arguments, std::size_t count,
                PyObject* names) {
  if (!can_throw()) return PyErr_NoMemory();
  return entries().find(function)->second(function, arguments, count, names);
}

}  // namespace

// nanobind's call guards can only fail by throwing, so this goes in front of its dispatch.
void guard_entries(nb::handle scope) {
  for (const nb::handle member : scope.attr("__dict__").attr("values")()) {
    PyTypeObject* type = Py_TYPE(member.ptr());
    if (nb::type_check(member)) {
      guard_entries(member);
    } else if (std::string_view(type->tp_name).starts_with("nanobind.") &&
               type->tp_vectorcall_offset > 0) {
      auto& entry = *reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(member.ptr()) +
                                                       type->tp_vectorcall_offset);
      if (entries().emplace(member.ptr(), entry).second) entry = enter;
    }
  }
}

}  // namespace cliffless::python
