#include "compiler/support/nvptx_machine.h"

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "compiler/support/llvm_guard.h"

namespace kirc {

std::unique_ptr<llvm::TargetMachine> create_nvptx_machine(const Target& target, int ptx_version,
                                                          int opt_level) {
  const llvm::Triple triple("nvptx64-nvidia-cuda");
  static const llvm::Target* const backend = [&] {
    const std::scoped_lock lock(llvm_registry_mutex());
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(triple, error);
  }();
  // Fusion is settled by then. Strict also marks each multiply and add `.rn`, so that ptxas fuses none.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      backend->createTargetMachine(triple, target.name, cat("+ptx", ptx_version), options, std::nullopt,
                                   std::nullopt, static_cast<llvm::CodeGenOptLevel>(opt_level)));
}

}  // namespace kirc
