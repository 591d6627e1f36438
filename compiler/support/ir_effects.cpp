#include "compiler/support/ir_effects.h"

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/Function.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Operator.h>

#include "compiler/support/ir_conventions.h"

namespace kirc {

bool may_synchronise(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (call == nullptr) return instruction.isAtomic() || instruction.isVolatile();
  const llvm::Function* callee = call->getCalledFunction();
  if (callee == nullptr) return !call->doesNotAccessMemory() || call->isConvergent();
  if (const auto* copy = llvm::dyn_cast<llvm::MemIntrinsic>(call)) return copy->isVolatile();
  if (const auto* marker = llvm::dyn_cast<llvm::IntrinsicInst>(call);
      marker != nullptr && marker->isAssumeLikeIntrinsic())
    return false;
  const std::string_view name = callee->getName();
  return callee->isDeclaration() && !call->doesNotAccessMemory() && !name.starts_with("__nv_") &&
         name != "vprintf" && name != ir::fail && name != ir::declare_local;
}

llvm::AtomicOrdering ordering_of(const llvm::Instruction& instruction) {
  if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) return load->getOrdering();
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) return store->getOrdering();
  if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) return update->getOrdering();
  if (const auto* claim = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction))
    return claim->getMergedOrdering();
  const auto* fence = llvm::dyn_cast<llvm::FenceInst>(&instruction);
  return fence != nullptr ? fence->getOrdering() : llvm::AtomicOrdering::NotAtomic;
}

bool is_only_read(const llvm::Value* pointer) {
  llvm::SmallPtrSet<const llvm::Value*, 16> seen{pointer};
  llvm::SmallVector<const llvm::Value*> work{pointer};
  while (!work.empty()) {
    for (const llvm::Use& use : work.pop_back_val()->uses()) {
      const llvm::Value* derived = use.getUser();
      if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(derived); load != nullptr && load->isSimple())
        continue;
      if (llvm::isa<llvm::ICmpInst>(derived)) continue;
      if (const auto* call = llvm::dyn_cast<llvm::CallBase>(derived)) {
        const llvm::Function* callee = call->getCalledFunction();
        if (callee == nullptr || !call->isArgOperand(&use)) return false;
        const unsigned position = call->getArgOperandNo(&use);
        if (callee->isIntrinsic() && call->onlyReadsMemory(position)) continue;
        if (callee->isDeclaration()) return false;
        derived = callee->getArg(position);
      } else if (!llvm::isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator, llvm::PHINode, llvm::SelectInst>(
                     derived)) {
        return false;
      }
      if (seen.insert(derived).second) work.push_back(derived);
    }
  }
  return true;
}

}  // namespace kirc
