// An address takes two registers from its first use to its last, and a few such can halve the threads that
// fit on a multiprocessor. Adding a parameter to an index takes none, if the index is needed there anyway.
#include "compiler/backends/nvptx/recompute_addresses.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>

namespace kirc {
namespace {

// Null unless it is `parameter[index]`.
llvm::GetElementPtrInst* element_of(llvm::Instruction& access) {
  auto* address = llvm::dyn_cast_or_null<llvm::GetElementPtrInst>(llvm::getLoadStorePointerOperand(&access));
  return address != nullptr && address->getNumIndices() == 1 &&
                 llvm::isa<llvm::Argument>(address->getPointerOperand()->stripPointerCasts()) &&
                 llvm::isa<llvm::Instruction>(address->getOperand(1))
             ? address
             : nullptr;
}

}  // namespace

bool recompute_addresses(llvm::Function& function) {
  const llvm::LoopInfo loops{llvm::DominatorTree(function)};
  bool changed = false;
  for (llvm::BasicBlock& block : function) {
    if (loops.getLoopFor(&block) != nullptr) continue;
    llvm::SmallPtrSet<const llvm::Value*, 8> needed;
    for (llvm::Instruction& access : block) {
      if (const auto* address = element_of(access); address != nullptr && address->getParent() == &block)
        needed.insert(address->getOperand(1));
    }
    for (llvm::Instruction& access : block) {
      llvm::GetElementPtrInst* address = element_of(access);
      if (address == nullptr || address->getParent() == &block || !needed.contains(address->getOperand(1)))
        continue;
      llvm::Instruction* copy = address->clone();
      copy->insertBefore(access.getIterator());
      access.replaceUsesOfWith(address, copy);
      changed = true;
    }
  }
  return changed;
}

}  // namespace kirc
