#include "compiler/backends/host/short_circuits.h"

#include <llvm/ADT/SetVector.h>

#include "compiler/backends/host/backend.h"
#include "compiler/support/text.h"

namespace kirc::host {
namespace {

using llvm::BasicBlock;
using llvm::BranchInst;

BranchInst* test_in(BasicBlock* block) {
  auto* branch = llvm::dyn_cast<BranchInst>(block->getTerminator());
  return branch != nullptr && branch->isConditional() && branch->getSuccessor(0) != branch->getSuccessor(1)
             ? branch
             : nullptr;
}

bool only_returns(const BasicBlock* block) {
  const auto* marker = llvm::dyn_cast<llvm::CallInst>(&block->front());
  if (marker == nullptr || marker->getCalledOperand()->getName() != llvm::StringRef(return_marker) ||
      block->size() != 2)
    return false;
  const BasicBlock* next = block->getSingleSuccessor();
  return llvm::isa<llvm::ReturnInst>(next != nullptr ? next->front() : block->back());
}

// The successor of `test` that does what `common` does, or null. Python gives each test of a function's last
// `if` a return of its own.
BasicBlock* successor_like(BasicBlock* test, BasicBlock* common) {
  if (llvm::is_contained(llvm::successors(test), common)) return common;
  for (BasicBlock* next : llvm::successors(test)) {
    if (only_returns(common) && only_returns(next) && next->hasNPredecessors(1)) return next;
  }
  return nullptr;
}

// The blocks from `block` to a test that may also go to `common`. They run in a row, but for the detours that
// report an overflow. Empty when there is no such test.
llvm::SetVector<BasicBlock*> second_test(BasicBlock* block, BasicBlock* common) {
  llvm::SetVector<BasicBlock*> blocks;
  const auto add = [&](BasicBlock* next, unsigned predecessors) {
    return next != common && next->hasNPredecessors(predecessors) &&
           llvm::all_of(llvm::make_range(next->begin(), next->getTerminator()->getIterator()),
                        only_computes) &&
           blocks.insert(next);
  };
  if (!add(block, 1)) return {};
  while (const BranchInst* test = test_in(block)) {
    if (successor_like(block, common) != nullptr) return blocks;
    block = test->getSuccessor(1);
    if (test->getSuccessor(0)->getSingleSuccessor() != block || !add(test->getSuccessor(0), 1) ||
        !add(block, 2))
      break;
  }
  return {};
}

// Returns the block with the joint branch, or null.
BasicBlock* join_with_next(BranchInst& first, unsigned onward) {
  BasicBlock* head = first.getParent();
  BasicBlock* common = first.getSuccessor(1 - onward);
  const llvm::SetVector<BasicBlock*> blocks = second_test(first.getSuccessor(onward), common);
  if (blocks.empty() || blocks.contains(head)) return nullptr;
  BasicBlock* last = blocks.back();
  if (llvm::any_of(common->phis(), [&](const llvm::PHINode& phi) {
        return phi.getIncomingValueForBlock(head) != phi.getIncomingValueForBlock(last);
      }))
    return nullptr;

  BranchInst* second = test_in(last);
  const bool skips_if = second->getSuccessor(0) == successor_like(last, common);
  BasicBlock* joint = last->splitBasicBlock(second);
  common->removePredecessor(head, /*KeepOneInputPHIs=*/true);
  first.setSuccessor(1 - onward, joint);
  llvm::IRBuilder<> builder(second);
  const auto merge = [&](llvm::Value* computed, llvm::Value* skipped) {
    llvm::PHINode* phi = builder.CreatePHI(computed->getType(), 2);
    phi->addIncoming(computed, last);
    phi->addIncoming(skipped, head);
    return phi;
  };
  second->setCondition(merge(second->getCondition(), builder.getInt1(skips_if)));
  const auto is_later = [&](const llvm::Use& use) {
    BasicBlock* place = llvm::cast<llvm::Instruction>(use.getUser())->getParent();
    return place != joint && !blocks.contains(place);
  };
  for (BasicBlock* block : blocks) {
    for (llvm::Instruction& value : *block) {
      if (llvm::any_of(value.uses(), is_later))
        value.replaceUsesWithIf(merge(&value, llvm::PoisonValue::get(value.getType())), is_later);
    }
  }
  return joint;
}

}  // namespace

bool only_computes(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr) return !instruction.mayReadOrWriteMemory() && !instruction.getType()->isPointerTy();
  return call->getCalledOperand()->getName() == cat(hook_prefix, "overflow") ||
         (call->getIntrinsicID() != llvm::Intrinsic::not_intrinsic && call->doesNotAccessMemory() &&
          !call->isConvergent());
}

void join_short_circuits(llvm::Function& function) {
  llvm::SmallVector<BasicBlock*> work(llvm::make_pointer_range(function));
  for (size_t next = 0; next < work.size(); ++next) {
    BranchInst* first = test_in(work[next]);
    if (first == nullptr) continue;
    BasicBlock* joint = join_with_next(*first, 0);
    if (joint == nullptr) joint = join_with_next(*first, 1);
    if (joint != nullptr) work.push_back(joint);
  }
}

}  // namespace kirc::host
