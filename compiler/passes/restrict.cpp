// `noalias` promises more than `restrict`: that no other thread changes the memory either. LLVM would forward
// a store to a load across a barrier, and lose what another thread wrote in between.
#include "compiler/passes/passes.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_effects.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {

void apply_restrict(llvm::Module& module) {
  const auto synchronising = functions_reaching(module, may_synchronise);
  for (llvm::Function& function : module) {
    const bool is_kernel = function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
    for (llvm::Argument& argument : function.args()) {
      if (!argument.hasAttribute(ir::restrict_attribute)) continue;
      // All threads of a kernel get the same pointer, so if none writes through it nothing changes the array.
      // A device function's arguments differ from thread to thread.
      const bool is_constant = is_kernel && is_only_read(&argument);
      if (is_constant) argument.addAttr(llvm::Attribute::ReadOnly);
      if (is_constant || !synchronising.contains(&function)) argument.addAttr(llvm::Attribute::NoAlias);
    }
  }
}

}  // namespace kirc
