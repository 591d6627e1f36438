// What the parts of kirc._native share. A failure travels as kirc::Exception, and module.cpp translates it.
#pragma once

#include <nanobind/nanobind.h>

#include "kirc/device.h"

namespace kirc::python {

namespace nb = nanobind;

void bind_compiler(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_launches(nb::module_& module);
void bind_numba_code(nb::module_& module);
void bind_numba_launcher(nb::module_& module);
void bind_testing(nb::module_& module);

// Its Python class is ArgumentError.
struct BadArgument : Exception {
  using Exception::Exception;
  explicit BadArgument(std::string message) : Exception({ErrorKind::Input, std::move(message)}) {}
};

// For code that Python calls without nanobind.
void set_python_error(const std::exception_ptr& thrown) noexcept;

// Other threads run meanwhile. `work` returns a Status or Result.
template <class Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release release;
  return work().or_throw();
}

// Freeing memory or code waits for the GPU, whose stream may be waiting for a callback that needs the GIL.
template <class T>
std::shared_ptr<T> freed_without_gil(std::shared_ptr<T> object) {
  T* const pointer = object.get();
  return {pointer, [held = std::move(object)](T* /*same*/) mutable {
            std::optional<nb::gil_scoped_release> release;
            if (PyGILState_Check() != 0) release.emplace();
            held.reset();
          }};
}

// A kernel, with the device that its launches copy and wait on.
struct DeviceKernel {
  std::shared_ptr<Device> device;
  std::shared_ptr<const Kernel> kernel;
};

// A list of (name, bytes).
std::vector<Source> to_sources(const nb::list& sources);

// A list of kirc.Diagnostic.
nb::list to_python(std::span<const Diagnostic> diagnostics);

// From None, an integer, or a stream of kirc, CuPy, PyTorch, Numba or cuda.core.
void* to_stream(nb::handle stream);

// A name that is interned once, which makes looking it up several times faster.
#define KIRC_NAME(text)                                                    \
  ([] {                                                                    \
    static const nanobind::handle name = PyUnicode_InternFromString(text); \
    return name;                                                           \
  }())

inline nb::object attribute(nb::handle object, nb::handle name) {
  PyObject* value = PyObject_GetAttr(object.ptr(), name.ptr());
  if (value == nullptr) throw nb::python_error();
  return nb::steal(value);
}

inline nb::object call_method(nb::handle object, nb::handle name) {
  PyObject* value = PyObject_CallMethodNoArgs(object.ptr(), name.ptr());
  if (value == nullptr) throw nb::python_error();
  return nb::steal(value);
}

// A path, a source line, or what a kernel prints, can be in any encoding.
inline nb::object to_text(const std::string& text, const char* errors = "replace") {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), errors));
}

inline int64_t to_integer(nb::handle number) {
  const int64_t value = PyLong_AsLongLong(number.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

inline void* to_pointer(nb::handle number) {
  void* value = PyLong_AsVoidPtr(number.ptr());
  if (value == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

}  // namespace kirc::python
