#include "compiler/passes/waiting.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>

#include "compiler/support/ir_effects.h"

namespace kirc {
namespace {

using llvm::Instruction;
using Causes = llvm::SetVector<const Instruction*>;

// All in the loop that the instruction's operands depend on.
Causes causes_of(const Instruction& effect, const llvm::Loop& loop) {
  Causes causes;
  const auto add_operands = [&](const Instruction& user) {
    for (const llvm::Value* operand : user.operands()) {
      if (!loop.isLoopInvariant(operand)) causes.insert(llvm::cast<Instruction>(operand));
    }
  };
  add_operands(effect);
  for (size_t next = 0; next < causes.size();) add_operands(*causes[next++]);
  return causes;
}

bool takes_lock(const Instruction* instruction) {
  const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(instruction);
  const auto* claim = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(instruction);
  return (update != nullptr && update->getOperation() == llvm::AtomicRMWInst::Xchg) ||
         (claim != nullptr && claim->getCompareOperand() != claim->getNewValOperand());
}

void observe_exit(const Instruction& branch, const llvm::Loop& loop, Waiting& waiting) {
  const Causes causes = causes_of(branch, loop);
  if (llvm::none_of(causes, std::mem_fn(&Instruction::mayReadFromMemory))) return;
  const auto holds = [&](auto test) {
    return llvm::any_of(loop.blocks(),
                        [&](const llvm::BasicBlock* block) { return llvm::any_of(*block, test); });
  };
  waiting.in_step |= holds(may_synchronise);
  const bool advances = llvm::any_of(loop.getHeader()->phis(), [&](const llvm::PHINode& variable) {
    return causes.contains(&variable) && causes_of(variable, loop).contains(&variable);
  });
  if (advances) return;
  waiting.polls |= llvm::none_of(causes, [](const Instruction* cause) { return may_synchronise(*cause); });
  waiting.spins |= llvm::none_of(causes, takes_lock) && !holds([](const Instruction& instruction) {
                     return llvm::isa<llvm::StoreInst>(instruction);
                   });
}

}  // namespace

Waiting waiting_in(llvm::Function& function) {
  Waiting waiting;
  const llvm::LoopInfo loops{llvm::DominatorTree(function)};
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    llvm::SmallVector<llvm::BasicBlock*> exits;
    loop->getExitingBlocks(exits);
    // A loop that has another way out may be a count with a test for stopping early.
    bool only_spins = !exits.empty();
    for (const llvm::BasicBlock* exit : exits) {
      Waiting one;
      observe_exit(*exit->getTerminator(), *loop, one);
      waiting.in_step |= one.in_step;
      waiting.polls |= one.polls;
      only_spins &= one.spins;
    }
    waiting.spins |= only_spins;
  }
  return waiting;
}

}  // namespace kirc
