// A short way from `kernel[grid, block](*arguments)` to the driver for a Numba kernel.
//
// Numba makes the first launch with each kind of arguments, and the launcher then learns which compiled
// kernel that was. Whatever it does not know, and any launch that the driver refuses, goes back to Numba.
#include <algorithm>

#include "python/native/arrays.h"
#include "python/native/numba_code.h"

namespace kirc::python {
namespace {

enum class Outcome : uint8_t { Launched, NotLearnt, ForNumba };

// One launch's arguments, with tuples flattened.
class Call {
 public:
  explicit Call(nb::handle device_array_type) : device_array_type_(device_array_type) { key.reserve(64); }

  // False when an argument is for Numba alone.
  bool add(nb::handle value) {
    PyTypeObject* type = Py_TYPE(value.ptr());
    key.push_back(reinterpret_cast<uintptr_t>(type));
    if (PyTuple_CheckExact(value.ptr())) {
      key.push_back(PyTuple_GET_SIZE(value.ptr()));
      return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(value.ptr()), PyTuple_GET_SIZE(value.ptr())),
                                 [this](PyObject* item) { return add(item); });
    }
    if (is_plain_number(value)) {
      arguments.add_number(value);
      return true;
    }
    ForeignArray array;
    if (!(value.type().is(device_array_type_) ? read_numba(value, array) : read_other(value, array)))
      return false;
    arguments.add_array(array);
    return true;
  }

  NumbaArguments arguments;
  // Arguments with the same key have the same Numba types.
  std::pmr::vector<uintptr_t> key{arguments.memory()};
  // The current ones of CuPy and PyTorch. In braces, the pointer would become an element.
  std::pmr::vector<void*> streams = std::pmr::vector<void*>(arguments.memory());

 private:
  // The type of a larger int depends on its value.
  static bool is_plain_number(nb::handle value) {
    PyObject* object = value.ptr();
    if (int overflow = 0; PyLong_CheckExact(object))
      return PyLong_AsLongLongAndOverflow(object, &overflow) != INT64_MIN && overflow == 0;
    if (PyFloat_CheckExact(object) || PyBool_Check(object) || PyComplex_CheckExact(object)) return true;
    const std::string_view name = Py_TYPE(object)->tp_name;
    return name.starts_with("numpy.") &&
           std::ranges::any_of(std::array{"int", "uint", "float", "complex", "bool"},
                               [&](const char* kind) { return name.substr(6).starts_with(kind); });
  }

  bool read_numba(nb::handle value, ForeignArray& array) {
    key.push_back(to_integer(attribute(attribute(value, KIRC_NAME("_numba_type_")), KIRC_NAME("_code"))));
    const nb::object view = attribute(value, KIRC_NAME("_strided_memory_view_shim"));
    const nb::object address = attribute(view, KIRC_NAME("ptr"));
    if (!PyLong_CheckExact(address.ptr())) return false;
    array.data = to_pointer(address);
    array.rank = read_integers(attribute(value, KIRC_NAME("shape")), array.shape);
    return read_integers(attribute(value, KIRC_NAME("strides")), array.strides) == array.rank;
  }

  bool read_other(nb::handle value, ForeignArray& array) {
    if (!reader_.read_directly(value, array) || !array.scalar || !array.stream || array.is_empty())
      return false;
    key.insert(key.end(), {static_cast<uintptr_t>(*array.scalar), static_cast<uintptr_t>(array.rank),
                           static_cast<uintptr_t>(array.location), array.is_contiguous(Layout::C) ? 1U : 0U,
                           array.is_contiguous(Layout::Fortran) ? 1U : 0U});
    if (std::ranges::count(streams, *array.stream) == 0) streams.push_back(*array.stream);
    return true;
  }

  nb::handle device_array_type_;
  ArrayReader reader_{/*takes_gradients=*/false};
};

class NumbaLauncher {
 public:
  explicit NumbaLauncher(nb::object device_array_type) : device_array_type_(std::move(device_array_type)) {}
  NumbaLauncher(const NumbaLauncher&) = delete;

  // `configuration` is Numba's _LaunchConfiguration.
  int launch(nb::handle configuration, const nb::tuple& arguments) {
    try {
      return static_cast<int>(try_launch(configuration, arguments));
    } catch (const Exception&) {
      return static_cast<int>(Outcome::ForNumba);  // which raises its own error
    } catch (const nb::python_error& failure) {
      if (!failure.matches(PyExc_Exception)) throw;
      return static_cast<int>(Outcome::ForNumba);
    }
  }

  // Without code, such launches stay with Numba. `owner` keeps the generic code loaded.
  void learn(const nb::tuple& arguments, nb::handle code, nb::handle owner) {
    Call call(device_array_type_);
    if (!call.add(arguments) || overloads_.size() >= max_overloads) return;
    call.key.push_back(reinterpret_cast<uintptr_t>(current_cuda_context()));
    std::erase_if(overloads_, [&](const Overload& known) { return std::ranges::equal(known.key, call.key); });
    overloads_.push_back({{call.key.begin(), call.key.end()},
                          code.is_none() ? nullptr : &nb::cast<const NumbaCode&>(code),
                          nb::make_tuple(code, owner)});
  }

  static inline int64_t launches = 0;  // of all launchers; the GIL guards it

 private:
  struct Overload {
    std::vector<uintptr_t> key;
    const NumbaCode* code;
    nb::object owner;
  };

  Outcome try_launch(nb::handle configuration, const nb::tuple& arguments) {
    Call call(device_array_type_);
    if (!call.add(arguments)) return Outcome::ForNumba;
    void* const context = current_cuda_context();
    call.key.push_back(reinterpret_cast<uintptr_t>(context));
    const auto found = std::ranges::find_if(
        overloads_, [&](const Overload& known) { return std::ranges::equal(known.key, call.key); });
    if (found == overloads_.end())
      return overloads_.size() < max_overloads ? Outcome::NotLearnt : Outcome::ForNumba;
    if (found->code == nullptr) return Outcome::ForNumba;
    const HostedKernel kernel = found->code->in_context(context);
    if (kernel.generic == nullptr && kernel.variants == nullptr) return Outcome::NotLearnt;  // after a reset
    if (!call.arguments.convert_for(*kernel.info)) return Outcome::ForNumba;

    std::optional<Launch> read = read_numba_launch(attribute(configuration, KIRC_NAME("griddim")),
                                                   attribute(configuration, KIRC_NAME("blockdim")),
                                                   attribute(configuration, KIRC_NAME("sharedmem")));
    if (!read) return Outcome::ForNumba;
    Launch& how = *read;
    how.stream = stream_of(configuration);
    const bool has_launched = without_gil([&] {
      // As through DLPack, the launch waits for the arrays' current streams.
      for (void* stream : call.streams) {
        if (stream != how.stream.handle) order_cuda_streams(stream, how.stream).or_throw();
      }
      return kernel.launch(how, call.arguments.views());
    });
    if (!has_launched) return Outcome::ForNumba;
    ++launches;
    return Outcome::Launched;
  }

  // Its handle is slow to read, and seldom changes.
  void* stream_of(nb::handle configuration) {
    nb::object stream = attribute(configuration, KIRC_NAME("stream"));
    if (!stream.is(last_stream_)) {
      void* const handle = to_stream(nb::int_(attribute(stream, KIRC_NAME("handle"))));
      last_handle_ = handle;
      last_stream_ = std::move(stream);
      return handle;
    }
    return last_handle_;
  }

  static constexpr size_t max_overloads = 64;
  nb::object device_array_type_;
  std::vector<Overload> overloads_;
  nb::object last_stream_;
  void* last_handle_ = nullptr;
};

}  // namespace

void bind_numba_launcher(nb::module_& module) {
  nb::class_<NumbaLauncher>(module, "NumbaLauncher")
      .def("__init__", [](NumbaLauncher* own, nb::object type) { new (own) NumbaLauncher(std::move(type)); })
      .def("launch", &NumbaLauncher::launch)
      .def("learn", &NumbaLauncher::learn, nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("numba_launches", [] { return NumbaLauncher::launches; });
}

}  // namespace kirc::python
