#include "compiler/backends/nvvm/nvvm.h"

#include <llvm/IR/Module.h>

#include "compiler/backends/nvptx/nvptx.h"
#include "compiler/backends/nvptx/reductions.h"
#include "compiler/backends/nvptx/workarounds.h"
#include "compiler/passes/atomics.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "compiler/toolkit/assembler.h"
#include "compiler/toolkit/libnvvm.h"

namespace kirc {

Result<std::string> to_nvvm_ir(Unit& unit) {
  KIRC_CHECK(lowest_ptx_version(unit));  // libNVVM picks the version, but the same limits hold
  spell_out_atomics(unit);
  keep_nan_from_min(*unit.module, /*constants_are_final=*/false);
  legalise_for_nvvm(*unit.module, unit.target, unit.arithmetic.flush_subnormals);
  KIRC_CHECK(unit.verify());
  return print_nvvm_ir(*unit.module, unit.sources, unit.is_imported);
}

Result<std::string> compile_with_libnvvm(const Unit& unit, const std::string& nvvm_ir,
                                         const Libdevice& libdevice) {
  const ResolvedOptions& options = unit.options;
  const Arithmetic& arithmetic = unit.arithmetic;
  const Located where = KIRC_TRY(locate(Component::Libnvvm, options.toolkit, unit.target.sm));
  const auto flag = [](std::string_view name, bool is_on) { return cat(name, is_on ? "=1" : "=0"); };
  // Fusion on the source is settled already, and libNVVM has two optimisation levels.
  std::vector<std::string> flags{cat("-arch=compute_", unit.target.name.substr(3)),
                                 options.opt_level == 0 ? "-opt=0" : "-opt=3",
                                 flag("-fma", arithmetic.fusion == Fusion::AfterInlining),
                                 flag("-ftz", arithmetic.flush_subnormals),
                                 flag("-prec-sqrt", !arithmetic.approximate_sqrt),
                                 flag("-prec-div", !arithmetic.approximate_division)};
  if (options.lineinfo) flags.emplace_back("-generate-line-info");
  const std::string ptx = KIRC_TRY(run_libnvvm(where, nvvm_ir, libdevice.bitcode, flags));

  // libNVVM turns an intrinsic that it does not know into a call, and reports success.
  for (const std::string& name : undefined_functions(ptx)) {
    const llvm::Function* declared = unit.module->getFunction(name);
    if (declared == nullptr || name.starts_with("__nv") || name.starts_with("llvm")) {
      return Error(ErrorKind::Environment, cat("libNVVM, ", describe(where), ", does not implement ",
                                               quote(name), "; use --backend nvptx"));
    }
  }
  return use_reductions(widen_short_negations(escape_quotes_in_paths(ptx)));
}

}  // namespace kirc
