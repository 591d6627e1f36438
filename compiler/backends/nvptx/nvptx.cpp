#include "compiler/backends/nvptx/nvptx.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/backends/nvptx/chosen_passes.h"
#include "compiler/backends/nvptx/initial_values.h"
#include "compiler/backends/nvptx/long_names.h"
#include "compiler/backends/nvptx/reductions.h"
#include "compiler/backends/nvptx/workarounds.h"
#include "compiler/passes/atomics.h"
#include "compiler/support/nvptx_machine.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"

namespace kirc {
namespace {

Result<std::string> generate(Unit& unit) {
  const ShortKernelNames names(*unit.module);
  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  try {
    ChosenPasses passes(*unit.module);  // it flushes the stream as it is destroyed
    llvm::TargetLibraryInfoImpl library(unit.module->getTargetTriple());
    library.disableAllFunctions();
    passes.add(new llvm::TargetLibraryInfoWrapperPass(library));
    unit.machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(*unit.module);
  } catch (const std::runtime_error& fatal) {
    unit.llvm_errors.emplace_back(fatal.what());
  }
  if (unit.llvm_errors.empty()) return names.restore(std::string(ptx));
  // KIR's checker lets through only what can be compiled. NVVM IR may hold anything.
  const std::string problems = llvm::StringRef(join(unit.llvm_errors, "\n")).trim().str();
  return unit.is_imported ? Error(ErrorKind::Input, cat("this NVVM IR cannot be compiled for ",
                                                        unit.target.name, ": ", problems))
                          : Error(ErrorKind::Internal, "internal error: " + problems);
}

}  // namespace

Result<std::string> emit_ptx(Unit& unit) {
  const int version = KIRC_TRY(lowest_ptx_version(unit));
  if (version != unit.target.min_ptx)
    unit.machine = create_nvptx_machine(unit.target, version, unit.options.opt_level);

  KIRC_CHECK(simplify_initial_values(*unit.module));
  spell_out_atomics(unit);
  mask_wide_shift_counts(*unit.module);
  // ptxas may still inline the functions that are left.
  keep_nan_from_min(*unit.module,
                    /*constants_are_final=*/llvm::all_of(*unit.module, [](const llvm::Function& function) {
                      return function.isDeclaration() || function.use_empty();
                    }));
  std::string ptx = escape_quotes_in_paths(drop_debug_indices(KIRC_TRY(generate(unit))));
  ptx = use_reductions(widen_short_negations(protect_narrow_stores(ptx)));
  return unit.arithmetic.flush_subnormals ? keep_subnormal_halves(ptx) : ptx;
}

}  // namespace kirc
