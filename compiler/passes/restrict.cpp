// `noalias` promises more than `restrict`: that no other thread changes the memory either. LLVM would forward
// a store to a load across a barrier, and lose what another thread wrote in between.
#include "compiler/analysis/waiting.h"
#include "compiler/passes/passes.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_effects.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

bool is_restrict(const llvm::Argument& argument) { return argument.hasAttribute(ir::restrict_attribute); }

bool may_wait(llvm::Instruction& instruction) {
  if (may_fence(instruction) || may_read_flag(instruction)) return true;
  llvm::Function& function = *instruction.getFunction();
  if (&instruction != &function.getEntryBlock().front()) return false;
  const Waiting loops = waiting_in(function);
  return loops.in_step || loops.polls;
}

}  // namespace

void apply_restrict(llvm::Module& module) {
  if (llvm::none_of(
          module, [](const llvm::Function& function) { return llvm::any_of(function.args(), is_restrict); }))
    return;
  const auto synchronising = functions_reaching(module, may_synchronise);
  const auto waiting = functions_reaching(module, may_wait);
  for (llvm::Function& function : module) {
    const bool is_kernel = function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
    for (llvm::Argument& argument : function.args()) {
      // While a thread waits, another launch or the host may write the array.
      if (!is_restrict(argument) || waiting.contains(&function)) continue;
      // All threads of a kernel get the same pointer, so if none writes through it nothing changes the array.
      // A device function's arguments differ from thread to thread.
      const bool is_constant = is_kernel && is_only_read(&argument);
      if (is_constant) argument.addAttr(llvm::Attribute::ReadOnly);
      if (is_constant || !synchronising.contains(&function)) argument.addAttr(llvm::Attribute::NoAlias);
    }
  }
}

}  // namespace kirc
