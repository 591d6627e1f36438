// Devices, and all that lives on them but launches.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "python/native/common.h"

namespace kirc::python {
namespace {

// The shared pointer is C++'s own, so that any thread can let go of it.
struct SharedDevice {
  std::shared_ptr<Device> device;
};

struct SharedBuffer {
  std::shared_ptr<Buffer> buffer;
};

struct DeviceModule {
  std::shared_ptr<Device> device;
  std::shared_ptr<Module> module;
};

// To sys.stdout, where notebooks and test runners see it.
void print(std::string_view text) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object out = nb::module_::import_("sys").attr("stdout");
    if (!out.is_none()) out.attr("write")(to_text(std::string(text)));
  } catch (nb::python_error& failure) {
    failure.discard_as_unraisable("printing from a kernel");
  }
}

template <class Load>
DeviceModule load_on(const SharedDevice& own, Load load) {
  return {own.device, freed_without_gil<Module>(without_gil(load))};
}

void bind_resources(nb::module_& module) {
  using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  using ReadOnlyBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
  nb::class_<SharedBuffer>(module, "Buffer")
      .def_prop_ro("address",
                   [](const SharedBuffer& own) { return std::bit_cast<uintptr_t>(own.buffer->data()); })
      .def_prop_ro("location", [](const SharedBuffer& own) { return own.buffer->location(); })
      .def("write",
           [](const SharedBuffer& own, const ReadOnlyBytes& from) {
             without_gil(
                 [&] { return own.buffer->write(std::as_bytes(std::span(from.data(), from.size()))); });
           })
      .def("read", [](const SharedBuffer& own, const Bytes& to) {
        without_gil(
            [&] { return own.buffer->read(std::as_writable_bytes(std::span(to.data(), to.size()))); });
      });
  nb::class_<Stream>(module, "Stream").def_prop_ro("handle", [](const Stream& own) {
    return std::bit_cast<uintptr_t>(own.handle());
  });
  const auto stream = nb::arg("stream") = nb::none();
  nb::class_<Event>(module, "Event")
      .def(
          "record", [](Event& own, nb::handle on) { own.record(to_stream(on)).or_throw(); }, stream)
      .def(
          "hold_back", [](const Event& own, nb::handle on) { own.hold_back(to_stream(on)).or_throw(); },
          stream)
      .def("synchronize", [](const Event& own) { without_gil([&] { return own.synchronize(); }); })
      .def("is_reached", [](const Event& own) { return own.is_reached().or_throw(); })
      .def("seconds_since", [](const Event& own, const Event& earlier) {
        return without_gil([&] { return own.seconds_since(earlier); });
      });
  nb::class_<DeviceModule>(module, "Module")
      .def_prop_ro("signatures", [](const DeviceModule& own) { return own.module->kernels(); })
      .def_prop_ro("diagnostics",
                   [](const DeviceModule& own) { return to_python(own.module->diagnostics()); })
      .def("kernel", [](const DeviceModule& own, std::string_view name) {
        return DeviceKernel{own.device, freed_without_gil(own.module->kernel(name).or_throw())};
      });
}

}  // namespace

void* to_stream(nb::handle stream) {
  if (stream.is_none()) return nullptr;
  nb::object handle = nb::borrow(stream);
  if (PyLong_CheckExact(stream.ptr())) {
    // It is the handle.
  } else if (nb::hasattr(stream, KIRC_NAME("__cuda_stream__"))) {
    const nb::object protocol = attribute(stream, KIRC_NAME("__cuda_stream__"));
    handle = nb::int_((PyCallable_Check(protocol.ptr()) != 0 ? protocol() : protocol)[1]);
  } else if (nb::hasattr(stream, KIRC_NAME("cuda_stream"))) {
    handle = attribute(stream, KIRC_NAME("cuda_stream"));
  } else if (nb::hasattr(stream, KIRC_NAME("ptr"))) {
    handle = attribute(stream, KIRC_NAME("ptr"));
  }
  if (!nb::isinstance<nb::int_>(handle))
    throw BadArgument(std::string("a ") + Py_TYPE(stream.ptr())->tp_name + " is not a stream");
  void* const pointer = to_pointer(handle);
  constexpr uintptr_t legacy = 1;  // CU_STREAM_LEGACY, the default stream's other name
  return std::bit_cast<uintptr_t>(pointer) == legacy ? nullptr : pointer;
}

void bind_devices(nb::module_& module) {
  bind_resources(module);
  module.def("count_gpus", count_cuda_devices, nb::call_guard<nb::gil_scoped_release>());
  module.def("open_gpu", [](int ordinal) {
    return SharedDevice{without_gil([&] { return open_cuda_device(ordinal); })};
  });
  module.def("open_default", [] {
    std::unique_ptr<Device> device = without_gil(open_default_device);
    return SharedDevice{device->location() == host_memory ? open_cpu_device({.print = print})
                                                          : std::move(device)};
  });
  module.def("open_cpu",
             [](bool check, int threads) { return SharedDevice{open_cpu_device({check, threads, print})}; });
  nb::class_<SharedDevice>(module, "Device")
      .def_prop_ro("name", [](const SharedDevice& own) { return own.device->name(); })
      .def_prop_ro("arch", [](const SharedDevice& own) { return own.device->arch(); })
      .def_prop_ro("location", [](const SharedDevice& own) { return own.device->location(); })
      .def_prop_ro("processors", [](const SharedDevice& own) { return own.device->processors(); })
      .def("memory",
           [](const SharedDevice& own) {
             const MemoryUse use = own.device->memory().or_throw();
             return nb::make_tuple(use.free, use.total);
           })
      .def("allocate",
           [](const SharedDevice& own, size_t bytes, bool pinned) {
             return SharedBuffer{freed_without_gil<Buffer>(without_gil(
                 [&] { return pinned ? own.device->allocate_pinned(bytes) : own.device->allocate(bytes); }))};
           })
      .def("create_stream", [](const SharedDevice& own) { return own.device->create_stream().or_throw(); })
      .def("create_event", [](const SharedDevice& own) { return own.device->create_event().or_throw(); })
      .def(
          "synchronize",
          [](const SharedDevice& own, nb::handle stream) {
            void* const handle = to_stream(stream);
            without_gil([&] {
              return stream.is_none() ? own.device->synchronize() : own.device->synchronize(handle);
            });
          },
          nb::arg("stream").none())
      .def("load",
           [](const SharedDevice& own, const nb::list& list, const CompileOptions& options) {
             const std::vector<Source> sources = to_sources(list);
             return load_on(own, [&] { return own.device->load(sources, options); });
           })
      .def("load_code",
           [](const SharedDevice& own, const nb::list& list, const std::vector<KernelInfo>& kernels) {
             const Source code = to_sources(list).at(0);
             return load_on(own, [&] { return own.device->load_code(code, kernels); });
           })
      .def("load_package", [](const SharedDevice& own, const nb::bytes& package) {
        const std::string_view bytes(package.c_str(), package.size());
        return load_on(own, [&] { return own.device->load_package(bytes); });
      });
}

}  // namespace kirc::python
