// The only file that includes PassBuilder.h, which is slow to compile.
#include <llvm/Analysis/LazyCallGraph.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar/LoopUnrollPass.h>

#include "compiler/passes/address_faults.h"
#include "compiler/passes/costly_calls.h"
#include "compiler/passes/function_passes.h"
#include "compiler/passes/lanes.h"
#include "compiler/passes/long_functions.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/promote_variables.h"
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
      if (is_too_long_for(pass, **loop)) return false;
    } else if (const auto* group = llvm::any_cast<const llvm::LazyCallGraph::SCC*>(&code)) {
      if (is_too_long_for(pass, (*group)->begin()->getFunction())) return false;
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

using OwnFunction = bool (*)(llvm::Function&, const PassContext&);

struct OwnPass : llvm::PassInfoMixin<OwnPass> {
  OwnFunction function;
  const TuningChoices* tuning;
  bool keeps_blocks;

  llvm::PreservedAnalyses run(llvm::Function& code, llvm::FunctionAnalysisManager& analyses) const {
    if (!function(code, {analyses, *tuning})) return llvm::PreservedAnalyses::all();
    return keeps_blocks ? llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>()
                        : llvm::PreservedAnalyses::none();
  }
};

template <bool (*Change)(llvm::Function&)>
bool without_context(llvm::Function& function, const PassContext& /*unused*/) {
  return Change(function);
}

bool promote_variables(llvm::Function& function, const PassContext& context) {
  return promote_many_variables(function, [&]() -> llvm::DominatorTree& {
    return context.analyses.getResult<llvm::DominatorTreeAnalysis>(function);
  });
}

void add_own_names(llvm::PassBuilder& builder, const TuningChoices& tuning) {
  using Inner = llvm::ArrayRef<llvm::PassBuilder::PipelineElement>;
  builder.registerPipelineParsingCallback(
      [&](llvm::StringRef name, llvm::FunctionPassManager& passes, Inner) {
        const auto add = [&](OwnFunction function, bool keeps_blocks) {
          passes.addPass(OwnPass{{}, function, &tuning, keeps_blocks});
          return true;
        };
        if (name == "promote-variables") return add(promote_variables, true);
        if (name == "bound-combining") return add(without_context<bound_combining>, true);
        if (name == "unbound-combining") return add(without_context<unbound_combining>, true);
        if (name == "fold-by-ranges") return add(fold_by_ranges, true);
        if (name == "narrow-integers") return add(narrow_integers, true);
        if (name == "shape-addresses") return add(shape_addresses, true);
        if (name == "reuse-across-rounds") return add(reuse_across_rounds, true);
        if (name == "load-early") return add(load_early, true);
        if (name == "hoist-costly-calls") return add(hoist_costly_calls, false);
        if (name == "batch-divisions") return add(batch_divisions, false);
        if (name == "keep-lane-order") return add(without_context<keep_lane_order>, true);
        if (name == "fence-wrapping-indices") return add(without_context<fence_wrapping_indices>, true);
        if (name == "remove-index-fences") return add(without_context<remove_index_fences>, true);
        if (name == "hide-extended-indices") return add(without_context<hide_extended_indices>, true);

        if (name == "unroll-whole-loops") return add(unroll_whole_loops, false);
        if (name == "unroll-inner-loops") return add(unroll_inner_loops, false);
        if (name != "unroll-where-asked") return false;
        passes.addPass(llvm::LoopUnrollPass(llvm::LoopUnrollOptions(3, /*OnlyWhenForced=*/true)));
        return true;
      });
}

}  // namespace

Status run_passes(llvm::Module& module, llvm::TargetMachine& machine, std::string_view pipeline,
                  const TuningChoices& tuning) {
  lower_llvm_limits();
  // dse would merge an atomic or volatile store into an earlier, wider one, which is neither.
  [[maybe_unused]] static const bool is_refused = llvm::cl::getRegisteredOptions()
                                                      .lookup("enable-dse-partial-store-merging")
                                                      ->addOccurrence(0, "", "false");
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::PassBuilder builder(&machine, llvm::PipelineTuningOptions(), std::nullopt, &callbacks);
  add_own_names(builder, tuning);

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

}  // namespace kirc
