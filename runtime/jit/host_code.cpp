#include "runtime/jit/host_code.h"

#include "compiler/pipeline.h"
#include "compiler/support/llvm_guard.h"
#include "compiler/support/try.h"
#include "runtime/jit/archive.h"
#include "runtime/jit/cache.h"

namespace kirc {

// What the archive needs to know of a program. It finds these in the namespace of their argument.
namespace host {

constexpr Operation last_of(Operation) { return Operation::Unreachable; }
constexpr ArrayKind last_of(ArrayKind) { return ArrayKind::Constant; }

void for_fields(jit::Is<Site> auto& value, auto visit) {
  auto& [operation, array, alignment, bits, later_returns, file, line, column] = value;
  visit(operation, array, alignment, bits, later_returns, file, line, column);
}

void for_fields(jit::Is<Array> auto& value, auto visit) {
  auto& [kind, name, element_size, extents, size, place, grain, is_written] = value;
  visit(kind, name, element_size, extents, size, place, grain, is_written);
}

void for_fields(jit::Is<Kernel> auto& value, auto visit) {
  auto& [entry, site, arguments, unsupported] = value;
  visit(site, arguments, unsupported);
}

// Its sources are stored beside it.
void for_fields(jit::Is<Program> auto& value, auto visit) {
  auto& [kernel_infos, kernels, diagnostics, sources, sites, arrays, static_shared_bytes, frame_bytes,
         has_calls, uses_libdevice, object, code] = value;
  visit(kernel_infos, kernels, diagnostics, sites, arrays, static_shared_bytes, frame_bytes, has_calls,
        uses_libdevice, object);
}

}  // namespace host

namespace jit {
namespace {

std::string to_entry(const host::Program& program, const CompileOptions& options) {
  std::vector<Source> quoted;
  quoted.reserve(program.sources.size());
  for (FileId file = 0; file < program.sources.size(); ++file)
    quoted.push_back({std::string(program.sources.name(file)), std::string(program.sources.text(file))});
  return encode(program, quoted, program.uses_libdevice ? libdevice_identity(options) : "");
}

// Null unless the entry is whole and its libdevice is today's.
std::unique_ptr<host::Program> from_entry(std::string_view entry, const CompileOptions& options) {
  auto program = std::make_unique<host::Program>();
  program->sites.clear();
  std::vector<Source> quoted;
  std::string libdevice;
  if (!decode(entry, *program, quoted, libdevice)) return nullptr;
  if (program->uses_libdevice && libdevice != libdevice_identity(options)) return nullptr;
  for (const Source& source : quoted) {
    if (!program->sources.add(source)) return nullptr;
  }
  return program;
}

}  // namespace

Result<std::unique_ptr<host::Program>> load_on_host(std::span<const Source> sources,
                                                    const CompileOptions& options, const host::Hooks& hooks,
                                                    bool checked) {
  return guard_llvm([&]() -> Result<std::unique_ptr<host::Program>> {
    const CacheSlot slot(
        encode("host", sources, to_named_options(options), checked, host::processor_identity()));
    std::unique_ptr<host::Program> program;
    if (!slot.find(
            [&](std::string_view entry) { return (program = from_entry(entry, options)) != nullptr; })) {
      program = KIRC_TRY(compile_for_host(sources, options, checked));
      slot.store(to_entry(*program, options));
    }
    KIRC_CHECK(host::load(*program, hooks));
    return program;
  });
}

}  // namespace jit
}  // namespace kirc
