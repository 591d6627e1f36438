#include "compiler/unit.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/backends/nvptx/nvptx.h"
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

Unit::Unit(CompileOptions compile_options, Target target)
    : options(std::move(compile_options)),
      target(target),
      context(std::make_unique<llvm::LLVMContext>()),
      machine(create_nvptx_machine(target, target.min_ptx, options.opt_level)),
      module(std::make_unique<llvm::Module>("kirc", *context)) {
  options.lineinfo |= options.debug;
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

}  // namespace kirc
