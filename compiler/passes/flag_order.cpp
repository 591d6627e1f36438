#include "compiler/passes/flag_order.h"

#include "compiler/analysis/waiting.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {

void keep_accesses_behind_flags(llvm::Module& module) {
  for (llvm::Instruction* read : instructions_of(module)) {
    if (!may_read_flag(*read)) continue;
    llvm::IRBuilder<>(read->getNextNode())
        .CreateFence(llvm::AtomicOrdering::Acquire, llvm::SyncScope::SingleThread);
  }
}

}  // namespace kirc
