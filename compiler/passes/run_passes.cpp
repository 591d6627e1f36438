// The only file that includes PassBuilder.h, which is slow to compile.
#include "compiler/passes/run_passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/LazyCallGraph.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar/LoopUnrollPass.h>

#include "compiler/passes/long_functions.h"
#include "compiler/passes/pass_table.h"
#include "compiler/passes/unroll_limit.h"
#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/passes.h"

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

struct OwnPass : llvm::PassInfoMixin<OwnPass> {
  OwnFunctionPass pass;
  const TuningChoices* tuning;

  llvm::PreservedAnalyses run(llvm::Function& code, llvm::FunctionAnalysisManager& analyses) const {
    if (!pass.change(code, {analyses, *tuning})) return llvm::PreservedAnalyses::all();
    return pass.keeps_blocks ? llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>()
                             : llvm::PreservedAnalyses::none();
  }
};

// Of a function or of a module.
struct Dump : llvm::PassInfoMixin<Dump> {
  std::string_view after;
  std::string* text;

  void add(const auto& code) const {
    llvm::raw_string_ostream(*text) << "; after " << after << '\n' << code << '\n';
  }

  llvm::PreservedAnalyses run(auto& code, auto& /*analyses*/) const {
    add(code);
    return llvm::PreservedAnalyses::all();
  }
};

std::optional<Dump> dump_after(const PassRow& row, const Unit& unit, const llvm::Module& module) {
  if (unit.dumps == nullptr || &module != unit.module.get() ||
      !llvm::is_contained(unit.dumps->after, row.name))
    return std::nullopt;
  return Dump{{}, row.name, &unit.dumps->text};
}

// So that LLVM's pipelines can name them.
void add_own_names(llvm::PassBuilder& builder, const TuningChoices& tuning) {
  using Inner = llvm::ArrayRef<llvm::PassBuilder::PipelineElement>;
  builder.registerPipelineParsingCallback(
      [&](llvm::StringRef name, llvm::FunctionPassManager& passes, Inner) {
        if (name == "unroll-where-asked") {  // LLVM has no spelling for this option
          passes.addPass(llvm::LoopUnrollPass(llvm::LoopUnrollOptions(3, /*OnlyWhenForced=*/true)));
          return true;
        }
        const PassRow* row = find_pass(name);
        const auto* own = row != nullptr ? std::get_if<OwnFunctionPass>(&row->action) : nullptr;
        if (own != nullptr) passes.addPass(OwnPass{{}, *own, &tuning});
        return own != nullptr;
      });
}

using Rows = std::vector<const PassRow*>;

// Each function goes through neighbouring function passes before the next function does.
llvm::ModulePassManager assemble(llvm::PassBuilder& builder, const Rows& rows, const Unit& unit,
                                 const llvm::Module& module) {
  llvm::ModulePassManager for_module;
  llvm::FunctionPassManager for_functions;
  const auto close_functions = [&] {
    if (!for_functions.isEmpty())
      for_module.addPass(
          llvm::createModuleToFunctionPassAdaptor(std::exchange(for_functions, llvm::FunctionPassManager())));
  };
  for (const PassRow* row : rows) {
    const auto add = [&](auto& passes, std::string_view pipeline) {
      if (llvm::Error error = builder.parsePassPipeline(passes, pipeline))
        llvm::reportFatalInternalError(std::move(error));
      if (std::optional<Dump> dump = dump_after(*row, unit, module)) passes.addPass(std::move(*dump));
    };
    if (const auto* whole = std::get_if<LlvmModulePass>(&row->action)) {
      close_functions();
      add(for_module, whole->pipeline);
    } else {
      const auto* each = std::get_if<LlvmFunctionPass>(&row->action);
      add(for_functions, each != nullptr ? each->pipeline : row->name);
    }
  }
  close_functions();
  return for_module;
}

// All but kirc's own module passes, which keep no analysis up to date.
Status run_with_analyses(const Unit& unit, llvm::Module& module, const Rows& rows,
                         const TuningChoices& tuning) {
  if (rows.empty()) return {};
  llvm::TargetMachine& machine = *unit.machine;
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

  assemble(builder, rows, unit, module).run(module, modules);
  return guard.status();
}

Status set_list(std::string& list, const std::string& names) {
  if (names.empty()) return Error(ErrorKind::Option, "the list of passes is empty");
  list = names;
  return {};
}

}  // namespace

Status run_passes(const Unit& unit, llvm::Module& module, const PassList& passes,
                  const TuningChoices& tuning) {
  Rows waiting;
  for (const PassStep& step : passes) {
    const PassRow* row = find_pass(step.name);
    if (row == nullptr)
      return Error(ErrorKind::Internal, "internal error: there is no pass " + quote(step.name));
    if (!step.is_wanted) continue;
    if (const auto* own = std::get_if<OwnModulePass>(&row->action)) {
      KIRC_CHECK(run_with_analyses(unit, module, std::exchange(waiting, {}), tuning));
      KIRC_CHECK(own->change(unit, module));
      if (const std::optional<Dump> dump = dump_after(*row, unit, module)) dump->add(module);
    } else {
      waiting.push_back(row);
    }
  }
  return run_with_analyses(unit, module, waiting, tuning);
}

std::span<const Flag<PassRequest>> pass_flags() {
  static constexpr auto flags = std::to_array<Flag<PassRequest>>({
      {"--passes", "NAME[,NAME...]", "Run only these passes, and write the LLVM IR",
       [](PassRequest& to, const std::string& list) { return set_list(to.passes, list); }},
      {"--dump-after", "NAME[,NAME...]|all", "Write the LLVM IR after each run of these passes",
       [](PassRequest& to, const std::string& list) { return set_list(to.dump_after, list); }},
  });
  return flags;
}

Result<std::vector<std::string_view>> parse_pass_names(std::string_view list, bool allows_all) {
  std::vector<std::string_view> known;
  for (const PassRow& row : pass_rows()) known.push_back(row.name);
  if (allows_all && list == "all") return known;
  std::vector<std::string_view> names;
  if (list.empty()) return names;
  for (const llvm::StringRef word : llvm::split(list, ',')) {
    const std::string_view name = names.emplace_back(word.trim());
    if (find_pass(name) != nullptr) continue;
    return Error(ErrorKind::Option, cat("there is no pass ", quote(name), did_you_mean(name, known)))
        .note("the passes are " + join(known, ", "));
  }
  return names;
}

}  // namespace kirc
