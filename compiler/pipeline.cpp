// The whole road through the compiler.
#include "compiler/pipeline.h"

#include "compiler/analysis/array_uses.h"
#include "compiler/backends/host/backend.h"
#include "compiler/backends/host/program_encoding.h"
#include "compiler/backends/nvptx/nvptx.h"
#include "compiler/backends/nvvm/nvvm.h"
#include "compiler/import/import.h"
#include "compiler/kir/front_end.h"
#include "compiler/kir/printer.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/atomics.h"
#include "compiler/passes/passes.h"
#include "compiler/support/contain.h"
#include "compiler/support/encoding.h"
#include "compiler/support/ir_helpers.h"
#include "compiler/support/llvm_guard.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/assembler.h"

namespace kirc {
namespace {

Result<ResolvedOptions> resolve_request(std::span<const Source> sources, const CompileOptions& options,
                                        Stage stage) {
  if (sources.empty()) return Error(ErrorKind::Option, "there is no source to compile");
  const bool imports = std::ranges::any_of(sources, is_nvvm_ir);
  if (imports && stage == Stage::Kir) return Error(ErrorKind::Option, "NVVM IR cannot be written as KIR");
  if (!options.link.empty() && stage != Stage::Cubin) {
    return Error(ErrorKind::Option,
                 cat(quote(options.link[0].name), " can only be linked into a cubin, or for a run on a GPU"));
  }
  KIRC_CHECK(check_toolkit_paths(options.toolkit));
  return ResolvedOptions::resolve(options, imports ? Language::NvvmIr : Language::Kir);
}

Result<kir::CheckedSources> read_sources(std::span<const Source> sources, Unit& unit) {
  kir::CheckedSources checked =
      KIRC_TRY(kir::run_front_end(sources, unit.options.defines, unit.target, unit.sources));
  unit.kernels = kir::kernels_of(*checked.program);
  unit.diagnostics = checked.warnings;
  unit.arithmetic = unit.options.applied_to(checked.program->arithmetic);
  return checked;
}

// Both inputs meet here, in one LLVM module.
Status make_module(std::span<const Source> sources, Unit& unit, BoundsChecks checks, bool for_checker) {
  if (std::ranges::any_of(sources, is_nvvm_ir)) {
    KIRC_CHECK(import_nvvm_ir(sources, unit));
    mark_pointer_parameters(unit);
  } else {
    const kir::CheckedSources checked = KIRC_TRY(read_sources(sources, unit));
    lower(*checked.program, unit.sources, {unit.target, unit.arithmetic, checks, for_checker}, *unit.module);
  }
  KIRC_CHECK(gather_facts(unit));
  return unit.verify();
}

// It ends at PTX.
Result<std::string> run_pipeline(std::span<const Source> sources, Unit& unit, Stage stage) {
  const ResolvedOptions& options = unit.options;
  if (stage == Stage::Kir) {
    const kir::CheckedSources checked = KIRC_TRY(read_sources(sources, unit));
    return join(checked.files, "\n", [&](const auto& file) { return kir::print(*file, unit.sources); });
  }
  KIRC_CHECK(
      make_module(sources, unit, options.bounds_check ? BoundsChecks::All : BoundsChecks::None, false));
  if (stage == Stage::Llvm) return unit.drop_locations(), to_text(*unit.module);

  prepare(unit, Destination::Gpu);
  record_array_uses(unit);
  Libdevice libdevice = KIRC_TRY(open_libdevice(unit));
  if (options.remarks && options.variant_of.empty()) KIRC_CHECK(add_remarks(unit, libdevice));
  expand_for_gpu(unit);
  unit.drop_locations();

  if (options.backend == Backend::Nvvm) {
    const std::string nvvm_ir = KIRC_TRY(to_nvvm_ir(unit));
    if (stage == Stage::LlvmOpt) return nvvm_ir;
    return compile_with_libnvvm(unit, nvvm_ir, libdevice);
  }
  KIRC_CHECK(link_libdevice(unit, *unit.module, libdevice));
  KIRC_CHECK(optimise(unit, *unit.module, Destination::Gpu));
  record_array_uses(unit);
  choose_instructions(unit);
  if (stage == Stage::LlvmOpt) return to_text(*unit.module);
  return emit_ptx(unit);
}

Result<std::unique_ptr<host::Program>> run_host_pipeline(std::span<const Source> sources, Unit& unit,
                                                         bool checked) {
  const ResolvedOptions& options = unit.options;
  const BoundsChecks checks =
      options.bounds_check || checked ? BoundsChecks::All : BoundsChecks::ExceptOnArguments;
  KIRC_CHECK(make_module(sources, unit, checks, checked));
  if (unit.is_imported) KIRC_CHECK(adapt_import_to_host(unit, checked));
  if (checked) show_orderings_to_checker(*unit.module);
  prepare(unit, checked ? Destination::Checker : Destination::Host);
  record_array_uses(unit);
  Libdevice libdevice = KIRC_TRY(open_libdevice(unit));
  if (options.remarks && options.variant_of.empty()) KIRC_CHECK(add_remarks(unit, libdevice));

  host::Backend backend(unit, checked);
  backend.read_source_operations();
  KIRC_CHECK(link_libdevice(unit, *unit.module, libdevice));
  if (checked) {
    inline_only(unit, *unit.module);
  } else {
    KIRC_CHECK(optimise(unit, *unit.module, Destination::Host));
  }
  record_array_uses(unit);
  return backend.compile();
}

}  // namespace

Result<Compiled> compile(std::span<const Source> sources, const CompileOptions& options, Stage stage) {
  return guard_llvm([&]() -> Result<Compiled> {
    const ResolvedOptions resolved = KIRC_TRY(resolve_request(sources, options, stage));
    Compiled compiled = KIRC_TRY(contain<Compiled>(
        [&]() -> Result<Compiled> {
          Unit unit(resolved);
          std::string output = KIRC_TRY(run_pipeline(sources, unit, stage));
          return Compiled{std::move(output), std::move(unit.kernels), std::move(unit.diagnostics),
                          unit.uses_libdevice};
        },
        encoding::encode<Compiled>, encoding::decode<Compiled>));
    if (stage == Stage::Cubin)
      compiled.output = KIRC_TRY(assemble(compiled.output, resolved.target, resolved));
    return compiled;
  });
}

Result<std::unique_ptr<host::Program>> compile_for_host(std::span<const Source> sources,
                                                        const CompileOptions& options, bool checked) {
  using Program = std::unique_ptr<host::Program>;
  return guard_llvm([&]() -> Result<Program> {
    const ResolvedOptions resolved = KIRC_TRY(resolve_request(sources, options, Stage::Ptx));
    return contain<Program>(
        [&] {
          Unit unit(resolved);
          return run_host_pipeline(sources, unit, checked);
        },
        [](const Program& program) { return host::encode_program(*program); },
        [](std::string_view bytes, Program& program) {
          return (program = host::decode_program(bytes)) != nullptr;
        });
  });
}

}  // namespace kirc
