#include "compiler/unit.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/support/ir_helpers.h"
#include "compiler/support/nvptx_machine.h"
#include "compiler/support/text.h"

namespace kirc {
namespace {

// Without a handler LLVM prints, and exits on an error.
void keep_errors(const llvm::DiagnosticInfo* info, void* errors) {
  if (info->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(static_cast<std::vector<std::string>*>(errors)->emplace_back());
  llvm::DiagnosticPrinterRawOStream printer(stream);
  info->print(printer);
}

}  // namespace

Unit::Unit(ResolvedOptions resolved)
    : options(std::move(resolved)),
      context(std::make_unique<llvm::LLVMContext>()),
      machine(create_nvptx_machine(target, target.min_ptx, options.opt_level)),
      module(std::make_unique<llvm::Module>("kirc", *context)) {
  context->setDiagnosticHandlerCallBack(keep_errors, &llvm_errors);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
}

Unit::~Unit() = default;

Status Unit::verify() const {
  std::string problems = join(llvm_errors, "\n");
  llvm::raw_string_ostream stream(problems);
  llvm::verifyModule(*module, &stream);
  if (problems.empty()) return {};
  return Error(ErrorKind::Internal, "internal error: " + problems);
}

void Unit::drop_locations() const {
  if (!options.lineinfo && !is_imported) llvm::StripDebugInfo(*module);
}

Error error_at(const Unit& unit, const llvm::Instruction& instruction, const std::string& message) {
  const Position position = position_of(instruction);
  Error error(ErrorKind::Input, std::vector{unit.sources.diagnostic(Severity::Error, position, message)});
  if (position.line > 0) return error;
  return std::move(error).note("in the function " + quote(instruction.getFunction()->getName()));
}

}  // namespace kirc
