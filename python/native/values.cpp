#include "python/native/values.h"

#include "compiler/abi/scalars.h"
#include "compiler/support/half.h"

namespace kirc::python {
namespace {

template <class T>
Conversion put(T value, std::byte* bytes, size_t size = sizeof(T)) {
  std::memcpy(bytes, &value, size);
  return Conversion::Done;
}

// What Python's last error means.
Conversion failure() {
  const bool overflowed = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
  if (!overflowed && PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return overflowed ? Conversion::OutOfRange : Conversion::WrongType;
}

// NumPy's kind: 'b', 'c' and so on.
bool has_kind(nb::handle value, const char* kind) {
  if (PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr())) return false;
  return nb::getattr(nb::getattr(value, KIRC_NAME("dtype"), nb::none()), KIRC_NAME("kind"), nb::none())
      .equal(nb::str(kind));
}

Conversion write_integer(nb::handle value, Scalar scalar, std::byte* bytes) {
  const nb::object whole = nb::steal(PyNumber_Index(value.ptr()));
  if (!whole.is_valid()) return failure();
  const int64_t size = abi::row_of(scalar).size;
  const bool is_signed = abi::is_signed(scalar);
  const uint64_t bits = is_signed ? PyLong_AsLongLong(whole.ptr()) : PyLong_AsUnsignedLongLong(whole.ptr());
  if (PyErr_Occurred() != nullptr) return failure();
  const uint64_t from_lowest = bits + (is_signed ? uint64_t{1} << ((8 * size) - 1) : 0);
  return size < 8 && from_lowest >> (8 * size) != 0 ? Conversion::OutOfRange : put(bits, bytes, size);
}

Conversion write_float(nb::handle value, Scalar scalar, std::byte* bytes) {
  if (has_kind(value, "c")) return Conversion::WrongType;  // NumPy would drop the imaginary part
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) return failure();
  if (scalar == Scalar::F64) return put(number, bytes);
  if (scalar == Scalar::F32) return put(static_cast<float>(number), bytes);
  return put(to_half_bits(number, scalar), bytes);
}

}  // namespace

Conversion write_scalar(nb::handle value, Scalar scalar, std::byte* bytes) {
  if (scalar == Scalar::Bool) {
    if (!PyBool_Check(value.ptr()) && !has_kind(value, "b")) return Conversion::WrongType;
    const int truth = PyObject_IsTrue(value.ptr());
    return truth < 0 ? failure() : put(truth == 1, bytes);
  }
  if (abi::is_integer(scalar)) return write_integer(value, scalar, bytes);
  if (abi::is_float(scalar)) return write_float(value, scalar, bytes);
  const Py_complex number = PyComplex_AsCComplex(value.ptr());
  if (PyErr_Occurred() != nullptr) return failure();
  if (scalar == Scalar::C128) return put(number, bytes);
  return put(std::array{static_cast<float>(number.real), static_cast<float>(number.imag)}, bytes);
}

}  // namespace kirc::python
