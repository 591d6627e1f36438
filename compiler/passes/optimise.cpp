// The only file that includes PassBuilder.h, which is slow to compile.
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/passes/long_functions.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/unroll_limit.h"
#include "compiler/support/text.h"

namespace kirc {

namespace {

// Asked before each pass that may be left out. Once a loop is refused, they all are.
class PassGuard {
 public:
  explicit PassGuard(llvm::FunctionAnalysisManager& analyses) : analyses_(analyses) {}

  bool should_run(llvm::StringRef pass, const llvm::Any& code) {
    if (const auto* loop = llvm::any_cast<const llvm::Loop*>(&code)) {
      if (is_too_long_for(pass, *(*loop)->getHeader()->getParent())) return false;
      if (pass == "LoopFullUnrollPass") check_unrolling(**loop);
    } else if (const auto* function = llvm::any_cast<const llvm::Function*>(&code)) {
      if (is_too_long_for(pass, **function)) return false;
      if (pass == "LoopUnrollPass") {
        auto& changeable = const_cast<llvm::Function&>(**function);
        for (const llvm::Loop* outer : analyses_.getResult<llvm::LoopAnalysis>(changeable))
          check_unrolling(*outer);
      }
    }
    return static_cast<bool>(status_);
  }

  const Status& status() const { return status_; }

 private:
  void check_unrolling(const llvm::Loop& loop) {
    llvm::Function& function = *loop.getHeader()->getParent();
    if (!status_ || !asks_for_unrolling(loop) ||
        !unrolls_too_far(loop, analyses_.getResult<llvm::ScalarEvolutionAnalysis>(function)))
      return;
    status_ = Error(ErrorKind::Input,
                    cat("unrolling a loop of ", quote(function.getName()), " would add more than ",
                        max_unrolled_instructions, " instructions; unroll less, as with @unroll(8)"));
  }

  llvm::FunctionAnalysisManager& analyses_;
  Status status_;
};

Status run_guarded(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline,
                   Unrolling unrolling) {
  // A GPU thread has no SIMD unit; the backend merges neighbouring loads and stores itself.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;
  tuning.CallGraphProfile = false;
  tuning.LoopUnrolling = unrolling == Unrolling::Freely;
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);

  // Declared in this order because each refers to those before it when it is destroyed.
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  PassGuard guard(functions);
  callbacks.registerShouldRunOptionalPassCallback(
      [&](llvm::StringRef pass, const llvm::Any& code) { return guard.should_run(pass, code); });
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
  return guard.status();
}

}  // namespace

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline) {
  std::ignore = run_guarded(module, machine, pipeline, Unrolling::Freely);  // only unrolling is refused
}

Status optimise(const Unit& unit, llvm::Module& module, Unrolling unrolling) {
  const int level = unit.options.opt_level;
  return run_guarded(module, *unit.machine,
                     level == 0 ? "always-inline,globaldce" : cat("default<O", level, '>'), unrolling);
}

void inline_only(const Unit& unit, llvm::Module& module) {
  // A load that is moved out of its `if` would seem to race.
  run_passes(
      module, *unit.machine,
      "cgscc(inline),globaldce,function(sroa<modify-cfg>,instsimplify,simplifycfg<no-speculate-blocks>)");
}

}  // namespace kirc
