// The only file that includes PassBuilder.h, which is slow to compile.
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/passes/passes.h"
#include "compiler/support/text.h"

namespace kirc {

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline,
                Unrolling unrolling) {
  // A GPU thread has no SIMD unit; the backend merges neighbouring loads and stores itself.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;
  tuning.CallGraphProfile = false;
  tuning.LoopUnrolling = unrolling == Unrolling::Freely;
  llvm::PassBuilder builder(&machine, tuning);

  // Declared in this order because each refers to those before it when it is destroyed.
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  // No C library is linked, whatever a function is named.
  llvm::TargetLibraryInfoImpl library(machine.getTargetTriple());
  library.disableAllFunctions();
  functions.registerPass([&] { return llvm::TargetLibraryAnalysis(library); });
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);

  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline))
    llvm::reportFatalInternalError(std::move(error));
  passes.run(module, modules);
}

void optimise(const Unit& unit, llvm::Module& module, Unrolling unrolling) {
  const int level = unit.options.opt_level;
  run_passes(module, *unit.machine, level == 0 ? "always-inline,globaldce" : cat("default<O", level, '>'),
             unrolling);
}

void inline_only(const Unit& unit, llvm::Module& module) {
  // A load that is moved out of its `if` would seem to race.
  run_passes(
      module, *unit.machine,
      "cgscc(inline),globaldce,function(sroa<modify-cfg>,instsimplify,simplifycfg<no-speculate-blocks>)");
}

}  // namespace kirc
