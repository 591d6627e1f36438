#include "compiler/passes/waiting.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/support/ir_effects.h"
#include "compiler/support/ir_helpers.h"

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

const llvm::Value* without_bit_casts(const llvm::Value* value) {
  while (const auto* cast = llvm::dyn_cast<llvm::BitCastInst>(value)) value = cast->getOperand(0);
  return value;
}

// For a compare-and-swap that expects what its last try found: the variable that holds that.
const llvm::PHINode* retried_value(const llvm::User* user) {
  namespace pattern = llvm::PatternMatch;
  const auto* claim = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(user);
  if (claim == nullptr || claim->getCompareOperand() == claim->getNewValOperand()) return nullptr;
  const auto* expected = llvm::dyn_cast<llvm::PHINode>(without_bit_casts(claim->getCompareOperand()));
  const auto was_found = [&](const llvm::Value* value) {
    return pattern::match(without_bit_casts(value), pattern::m_ExtractValue<0>(pattern::m_Specific(claim)));
  };
  return expected != nullptr && llvm::any_of(expected->incoming_values(), was_found) ? expected : nullptr;
}

// Whether it changes a number, which needs no other thread to finish.
bool is_update(const Instruction& instruction) {
  if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    // Adding 0 is how Numba's users read a flag.
    const auto* amount = llvm::dyn_cast<llvm::Constant>(update->getValOperand());
    using enum llvm::AtomicRMWInst::BinOp;
    return llvm::is_contained({Add, Sub, FAdd, FSub, UIncWrap}, update->getOperation()) &&
           (amount == nullptr || !amount->isZeroValue());
  }
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
  if (load == nullptr) return retried_value(&instruction) != nullptr;
  const auto is_loaded = [&](const llvm::Value* value) { return without_bit_casts(value) == load; };
  return !load->isSimple() && llvm::any_of(load->getPointerOperand()->users(), [&](const llvm::User* user) {
    const llvm::PHINode* expected = retried_value(user);
    return expected != nullptr && llvm::any_of(expected->incoming_values(), is_loaded);
  });
}

void observe_exit(const Instruction& branch, const llvm::Loop& loop, Waiting& waiting) {
  const Causes causes = causes_of(branch, loop);
  if (llvm::none_of(causes, std::mem_fn(&Instruction::mayReadFromMemory))) return;
  const auto holds = [&](auto test) {
    return llvm::any_of(loop.blocks(),
                        [&](const llvm::BasicBlock* block) { return llvm::any_of(*block, test); });
  };
  waiting.in_step |= holds(may_synchronise) && llvm::any_of(causes, [](const Instruction* cause) {
                       // An amount that is not a constant may be 0.
                       const bool may_only_read = llvm::isa<llvm::AtomicRMWInst>(cause) &&
                                                  !llvm::isa<llvm::Constant>(cause->getOperand(1));
                       return cause->mayReadFromMemory() && (may_only_read || !is_update(*cause));
                     });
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

bool may_fence(const Instruction& instruction) {
  if (!may_synchronise(instruction)) return false;
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (call == nullptr) return llvm::isStrongerThanMonotonic(ordering_of(instruction));
  if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())) {
    return llvm::any_of(std::array{"[", "fence", "membar", "griddepcontrol", "call"},
                        [&](const char* part) { return ptx->getAsmString().contains(part); });
  }
  llvm::StringRef name = call->getCalledOperand()->getName();
  if (!name.consume_front("llvm.nvvm.")) return name != "llvm.trap";
  constexpr std::array within_launch{"barrier.",  "bar.",       "shfl.",      "vote.",         "match.",
                                     "redux.",    "activemask", "cp.async.c", "cp.async.wait", "ldmatrix.",
                                     "stmatrix.", "mma.",       "wmma.",      "read.ptx.sreg."};
  return llvm::none_of(within_launch, [&](const char* kind) { return name.starts_with(kind); });
}

bool may_read_flag(const Instruction& instruction) {
  return !llvm::isa<llvm::CallBase>(instruction) && may_synchronise(instruction) &&
         !instruction.use_empty() && !is_update(instruction);
}

void keep_accesses_behind_flags(llvm::Module& module) {
  for (Instruction* read : instructions_of(module)) {
    if (!may_read_flag(*read)) continue;
    llvm::IRBuilder<>(read->getNextNode())
        .CreateFence(llvm::AtomicOrdering::Acquire, llvm::SyncScope::SingleThread);
  }
}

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
