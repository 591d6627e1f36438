// Compiling, signatures and the cache.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "compiler/abi/scalars.h"
#include "kirc/interop.h"
#include "kirc/kirc.hpp"
#include "kirc/libdevice.h"
#include "kirc/names.h"
#include "kirc/sources.h"
#include "python/native/arrays.h"
#include "python/native/common.h"

namespace kirc::python {
namespace {

constexpr std::array kind_names{"scalar", "vector", "record", "tuple", "array"};
constexpr std::array layout_names{"A", "C", "F"};
constexpr std::array use_names{"unknown", "read", "written"};

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// Makes an object of the tuple of these fields. A pickle from an earlier release lacks the last ones.
template <class T, class... Fields>
auto restore_from(Fields T::*... fields) {
  return [=](T& own, const std::tuple<Fields...>& state) {
    new (&own) T();
    std::tie(own.*fields...) = state;
  };
}

// A class that pickles as the tuple of these fields.
template <class T, class... Fields>
nb::class_<T> bind_plain(nb::module_& module, const char* name, Fields T::*... fields) {
  return nb::class_<T>(module, name)
      .def("__getstate__", [=](const T& own) { return std::tuple(own.*fields...); })
      .def("__setstate__", restore_from(fields...));
}

void bind_signatures(nb::module_& module) {
  // Pickles need these four, and users do not.
  nb::enum_<Type::Kind> kinds(module, "_Kind");
  nb::enum_<Scalar> scalars(module, "_Scalar");
  nb::enum_<Layout> layouts(module, "_Layout");
  nb::enum_<ArrayUse> uses(module, "_ArrayUse");
  for (const abi::ScalarRow& row : abi::scalars) scalars.value(std::string(row.name).c_str(), row.scalar);
  for (size_t at = 0; at < kind_names.size(); ++at) kinds.value(kind_names[at], static_cast<Type::Kind>(at));
  for (size_t at = 0; at < layout_names.size(); ++at)
    layouts.value(layout_names[at], static_cast<Layout>(at));
  for (size_t at = 0; at < use_names.size(); ++at) uses.value(use_names[at], static_cast<ArrayUse>(at));
  bind_plain(module, "_Dim3", &Dim3::x, &Dim3::y, &Dim3::z);

  bind_plain(module, "Type", &Type::kind, &Type::name, &Type::scalar, &Type::lanes, &Type::size,
             &Type::alignment, &Type::rank, &Type::layout, &Type::extents, &Type::members, &Type::use,
             &Type::is_pointer)
      .def("__setstate__",
           restore_from(&Type::kind, &Type::name, &Type::scalar, &Type::lanes, &Type::size, &Type::alignment,
                        &Type::rank, &Type::layout, &Type::extents, &Type::members))
      .def_prop_ro("use", [](const Type& type) { return use_names.at(static_cast<size_t>(type.use)); })
      .def_ro("is_pointer", &Type::is_pointer)
      .def_prop_ro("kind", [](const Type& type) { return kind_names.at(static_cast<size_t>(type.kind)); })
      .def_prop_ro("scalar", [](const Type& type) { return name_of(type.scalar); })
      .def_prop_ro("scalar_dtype", [](const Type& type) { return abi::row_of(type.scalar).dtype; })
      .def_prop_ro(
          "dtype",
          [](nb::handle type) { return nb::module_::import_("kirc._interop").attr("element_dtype")(type); })
      .def_prop_ro("layout",
                   [](const Type& type) { return layout_names.at(static_cast<size_t>(type.layout)); })
      .def_ro("name", &Type::name)
      .def_ro("lanes", &Type::lanes)
      .def_ro("size", &Type::size)
      .def_ro("rank", &Type::rank)
      .def_ro("extents", &Type::extents)
      .def_ro("members", &Type::members)
      .def("__repr__", [](const Type& type) { return type.name; });
  bind_plain(module, "Member", &Member::name, &Member::type, &Member::offset)
      .def_ro("name", &Member::name)
      .def_ro("type", &Member::type)
      .def_ro("offset", &Member::offset);
  bind_plain(module, "Parameter", &Parameter::name, &Parameter::type, &Parameter::is_restrict)
      .def_ro("name", &Parameter::name)
      .def_ro("type", &Parameter::type)
      .def_ro("is_restrict", &Parameter::is_restrict)
      .def("__repr__", [](const Parameter& own) { return own.name + ": " + own.type.name; });
  bind_plain(module, "Signature", &KernelInfo::name, &KernelInfo::parameters, &KernelInfo::block,
             &KernelInfo::max_threads, &KernelInfo::cooperative, &KernelInfo::recursive,
             &KernelInfo::assumptions, &KernelInfo::launch_plan)
      .def("__setstate__", restore_from(&KernelInfo::name, &KernelInfo::parameters, &KernelInfo::block,
                                        &KernelInfo::max_threads, &KernelInfo::cooperative,
                                        &KernelInfo::recursive, &KernelInfo::assumptions))
      .def("__setstate__",
           restore_from(&KernelInfo::name, &KernelInfo::parameters, &KernelInfo::block,
                        &KernelInfo::max_threads, &KernelInfo::cooperative, &KernelInfo::recursive))
      .def_ro("assumptions", &KernelInfo::assumptions)
      .def_ro("name", &KernelInfo::name)
      .def_ro("parameters", &KernelInfo::parameters)
      .def_ro("max_threads", &KernelInfo::max_threads)
      .def_ro("is_cooperative", &KernelInfo::cooperative)
      .def_prop_ro("block",
                   [](const KernelInfo& own) -> nb::object {
                     if (!own.block) return nb::none();
                     return nb::make_tuple(own.block->x, own.block->y, own.block->z);
                   })
      .def("__repr__", [](const KernelInfo& own) {
        std::string list;
        for (const Parameter& parameter : own.parameters)
          list += (list.empty() ? "" : ", ") + parameter.name + ": " + parameter.type.name;
        return own.name + '(' + list + ')';
      });
}

void bind_options(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Options")
      .def(nb::init<>())
      .def("set", [](CompileOptions& own, std::string_view name,
                     std::string_view value) { set_option(own, name, value).or_throw(); })
      .def("apply_nvvm",
           [](CompileOptions& own, std::string_view flag) { apply_nvvm_option(own, flag).or_throw(); })
      .def("define", [](CompileOptions& own, const std::string& name,
                        const std::string& value) { own.defines[name] = value; })
      .def("set_lazy_modules",
           [](CompileOptions& own, const nb::list& modules) { own.lazy_modules = to_sources(modules); })
      .def("link", [](CompileOptions& own, const nb::list& code) { own.link = to_sources(code); })
      .def("add_imports",
           [](CompileOptions& own, const std::vector<std::string>& folders, const nb::list& held) {
             own.import_folders = folders;
             own.imports = to_sources(held);
           })
      .def("with_imports",
           [](const CompileOptions& own, const nb::list& list) {
             const std::vector<Source> sources = to_sources(list);
             return without_gil([&] { return with_imports(sources, own); });
           })
      .def("copy", [](const CompileOptions& own) { return own; });
}

// What kirc/generics.py needs to make the instances of a generic kernel.
void bind_generics(nb::module_& module) {
  module.def("generic_kernels", [](const nb::list& list, const CompileOptions& options) {
    const std::vector<Source> sources = to_sources(list);
    return without_gil([&] { return generic_kernels(sources, options); });
  });
  module.def("sources_of_package", [](const nb::bytes& package) {
    const PackagedSources read = sources_of_package({package.c_str(), package.size()}).or_throw();
    nb::list sources;
    for (const Source& source : read.sources)
      sources.append(nb::make_tuple(source.name, to_bytes(source.text)));
    return nb::make_tuple(sources, CompileOptions(read.options));
  });
  module.def("describe_array", [](nb::handle object) -> nb::object {
    ForeignArray array;
    if (!ArrayReader().read(object, array)) return nb::none();
    const Layout layout = array.is_contiguous(Layout::C)         ? Layout::C
                          : array.is_contiguous(Layout::Fortran) ? Layout::Fortran
                                                                 : Layout::Any;
    return nb::make_tuple(array.scalar ? nb::cast(name_of(*array.scalar)) : array.dtype, array.rank,
                          layout_names.at(static_cast<size_t>(layout)));
  });
}

}  // namespace

std::vector<Source> to_sources(const nb::list& sources) {
  std::vector<Source> copies;
  for (const nb::handle source : sources) {
    const auto text = nb::cast<nb::bytes>(source[1]);
    copies.push_back({nb::cast<std::string>(source[0]), {text.c_str(), text.size()}});
  }
  return copies;
}

nb::list to_python(std::span<const Diagnostic> diagnostics) {
  const nb::object type = nb::module_::import_("kirc.errors").attr("Diagnostic");
  nb::list list;
  for (const Diagnostic& own : diagnostics) {
    list.append(type(std::array{"error", "warning", "remark", "note"}.at(static_cast<size_t>(own.severity)),
                     to_text(own.message), to_text(own.file), own.line, own.column, to_text(render(own))));
  }
  return list;
}

void bind_compiler(nb::module_& module) {
  bind_signatures(module);
  bind_options(module);
  bind_generics(module);
  module.attr("version") = version();
  module.def("emit", [](const nb::list& list, const CompileOptions& options, int stage) {
    const std::vector<Source> sources = to_sources(list);
    const Compiled compiled =
        without_gil([&] { return compile_cached(sources, options, static_cast<Stage>(stage)); });
    return nb::make_tuple(to_bytes(compiled.output), compiled.kernels, to_python(compiled.diagnostics));
  });
  module.def("make_package",
             [](const nb::list& list, const CompileOptions& options, const std::vector<std::string>& archs) {
               const std::vector<Source> sources = to_sources(list);
               return to_bytes(without_gil([&] { return make_package(sources, options, archs); }));
             });
  module.def("libdevice_signature", &libdevice_signature);
  module.def("is_keyword", &is_keyword);
  module.def("is_type_name", &is_type_name);
  module.def("is_builtin_name", &is_builtin_name);
  module.def("find_in_cache", &find_in_cache, nb::call_guard<nb::gil_scoped_release>());
  module.def("store_in_cache", &store_in_cache, nb::call_guard<nb::gil_scoped_release>());
  module.def("cache_use", [] {
    const CacheUse use = without_gil(cache_use);
    return nb::make_tuple(nb::steal(PyUnicode_DecodeFSDefault(use.folder.c_str())), use.entries, use.bytes,
                          use.max_bytes);
  });
  module.def("cache_counts", [] {
    const CacheCounts counts = cache_counts();
    return nb::make_tuple(counts.memory_hits, counts.disk_hits, counts.misses);
  });
  module.def("clear_cache", [] { without_gil(clear_cache); });
}

}  // namespace kirc::python
