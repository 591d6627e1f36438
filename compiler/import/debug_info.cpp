#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Verifier.h>

#include "compiler/import/steps.h"
#include "compiler/support/text.h"

namespace kirc::importing {
namespace {

// The verifier's first complaint; empty when it has none.
std::string first_problem(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  llvm::verifyModule(module, &stream);
  return problems.substr(0, problems.find('\n'));
}

// A call that may be inlined needs a location, and line 0 says that it has none.
void locate_calls(llvm::Function& function, llvm::DISubprogram* source) {
  for (llvm::CallBase* call : instructions_of<llvm::CallBase>(function)) {
    if (!call->getDebugLoc()) call->setDebugLoc(llvm::DILocation::get(function.getContext(), 0, 0, source));
  }
}

void drop_variables(llvm::Module& module) {
  for (llvm::Instruction* instruction : instructions_of(module)) instruction->dropDbgRecords();
}

}  // namespace

void mend_debug_info(Unit& unit) {
  llvm::Module& module = *unit.module;
  if (module.getNamedMetadata("llvm.dbg.cu") == nullptr) return void(llvm::StripDebugInfo(module));
  for (llvm::Function& function : module) {
    auto* source =
        llvm::dyn_cast_or_null<llvm::DISubprogram>(function.getMetadata(llvm::LLVMContext::MD_dbg));
    source != nullptr ? locate_calls(function, source) : void(llvm::stripDebugInfo(function));
  }
  const std::string problem = first_problem(module);
  if (problem.empty()) return;
  drop_variables(module);
  const bool keeps_lines = first_problem(module).empty();
  if (!keeps_lines) llvm::StripDebugInfo(module);
  unit.diagnostics.push_back(
      {Severity::Warning, cat("the debug information ", keeps_lines ? "on variables " : "",
                              "is left out, because it is not valid: ", problem)});
}

}  // namespace kirc::importing
