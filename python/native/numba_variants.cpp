#include "python/native/numba_variants.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "python/native/arrays.h"

namespace kirc::python {
namespace {

std::optional<Dim3> read_dim3(nb::handle tuple) {
  std::array<int64_t, max_rank> extents;
  if (read_integers(tuple, extents) != 3 ||
      !std::all_of(extents.begin(), extents.begin() + 3, [](int64_t n) { return n >= 1 && n <= INT32_MAX; }))
    return std::nullopt;
  return Dim3{extents[0], extents[1], extents[2]};
}

// Numba gives the driver Python's integers, and numbers of ctypes and NumPy.
std::optional<uint64_t> read_slot(nb::handle value) {
  if (PyLong_Check(value.ptr())) return PyLong_AsUnsignedLongLongMask(value.ptr());
  Py_buffer view;
  if (PyObject_GetBuffer(value.ptr(), &view, PyBUF_SIMPLE) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  uint64_t slot = 0;
  const bool fits = std::cmp_less_equal(view.len, sizeof slot);
  if (fits) std::memcpy(&slot, view.buf, view.len);
  PyBuffer_Release(&view);
  return fits ? std::optional(slot) : std::nullopt;
}

std::optional<std::vector<uint64_t>> read_slots(const nb::list& parameters) {
  std::vector<uint64_t> slots;
  for (const nb::handle parameter : parameters) {
    const std::optional<uint64_t> slot = read_slot(parameter);
    if (!slot) return std::nullopt;
    slots.push_back(*slot);
  }
  return slots;
}

void specialise(NumbaCode& own, const nb::list& modules, const CompileOptions& options) {
  std::vector<Source> sources = to_sources(modules);
  std::shared_ptr<CudaVariants> variants =
      without_gil([&] { return make_cuda_variants(std::move(sources), options); });
  if (variants == nullptr) return;
  own.variants = freed_without_gil(std::move(variants));
  own.context = current_cuda_context();
}

void expect(const NumbaCode& own, nb::handle grid, nb::handle block, const nb::list& parameters) {
  const std::optional<Launch> launch = read_numba_launch(grid, block, nb::int_(0));
  const auto slots = read_slots(parameters);
  const std::shared_ptr<CudaVariants> variants = own.variants;
  if (!launch || !slots || variants == nullptr) return;
  const nb::gil_scoped_release release;
  variants->expect(*launch, *slots);
}

// False when nothing was launched.
bool launch_prepared(const NumbaCode& own, nb::handle grid, nb::handle block, nb::handle stream,
                     nb::handle shared_bytes, const nb::list& parameters) {
  std::optional<Launch> launch = read_numba_launch(grid, block, shared_bytes);
  const auto slots = read_slots(parameters);
  if (!launch || !slots) return false;
  launch->stream = to_stream(stream);
  const NumbaCode code = own;  // NOLINT(performance-unnecessary-copy-initialization): see its comment
  const nb::gil_scoped_release release;
  // A launch that the driver refuses is left to Numba, which raises its own error.
  return code.launch_variant(*launch, *slots).or_throw() ||
         launch_cuda_function(code.function, *launch, code.cooperative, *slots);
}

nb::object assemble(const std::string& ptx, int capability) {
  const std::optional<std::string> cubin =
      without_gil([&] { return assemble_whole_program(ptx, capability); });
  return cubin ? nb::object(nb::bytes(cubin->data(), cubin->size())) : nb::none();
}

}  // namespace

Result<bool> NumbaCode::launch_variant(const Launch& launch, std::span<const uint64_t> slots) const {
  const Dim3& block = launch.block;
  if (variants == nullptr || std::max({block.x, block.y, block.z}) > max_threads ||
      block.count() > max_threads || current_cuda_context() != context)
    return false;
  return variants->try_launch(launch, slots);
}

Status NumbaCode::launch(const Launch& launch, std::span<const uint64_t> slots) const {
  const Result<bool> has_launched = launch_variant(launch, slots);
  if (!has_launched) return has_launched.error();
  if (*has_launched) return {};
  return launch_cuda_function(function, launch, cooperative, slots);
}

std::optional<Launch> read_numba_launch(nb::handle grid, nb::handle block, nb::handle shared_bytes) {
  const auto blocks = read_dim3(grid);
  const auto threads = read_dim3(block);
  const int64_t bytes = to_integer(shared_bytes);
  if (!blocks || !threads || bytes < 0 || bytes > INT32_MAX) return std::nullopt;
  return Launch{*blocks, *threads, bytes};
}

void bind_numba_variants(nb::module_& module) {
  module.def("newest_ptx_version", newest_ptx_version);
  module.def("assemble_whole_program", assemble);
  nb::class_<NumbaCode>(module, "NumbaCode")
      .def(nb::init<>())
      .def("specialise", specialise)
      .def("expect", expect)
      .def("launch", launch_prepared)
      .def(
          "set_generic",
          [](NumbaCode& own, uintptr_t function, bool cooperative, int64_t max_threads, int64_t local_bytes) {
            if (own.variants != nullptr) own.variants->set_generic({.local_bytes = local_bytes});
            own.function = std::bit_cast<void*>(function);
            own.cooperative = cooperative;
            own.max_threads = max_threads;
          })
      .def("add_failure",
           [](NumbaCode& own, std::string error) {
             own.failure = std::make_shared<const std::string>(std::move(error));
           })
      .def("drop_variants", [](NumbaCode& own) { std::exchange(own.variants, nullptr); })
      .def_prop_ro("has_variants", [](const NumbaCode& own) { return own.variants != nullptr; })
      .def_prop_ro("specialisation", [](const NumbaCode& own) {
        if (own.failure != nullptr) return Specialisation{.failures = {{.error = *own.failure}}};
        const std::shared_ptr<CudaVariants> variants = own.variants;
        const nb::gil_scoped_release release;
        return variants != nullptr ? variants->specialisation() : Specialisation();
      });
}

}  // namespace kirc::python
