#include "compiler/backends/host/shuffle_reach.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler/backends/host/backend.h"
#include "compiler/backends/host/short_circuits.h"
#include "compiler/support/ir_conventions.h"

namespace kirc::host {
namespace {

using llvm::BasicBlock;
using llvm::Instruction;
using llvm::Value;

// A function's result may go through a parameter, so a store to that counts as a local one.
bool has_effect(Instruction& instruction) {
  const Value* to = destination_of(instruction);
  if (to == nullptr) return uses_its_operands(instruction) || is_shuffle(instruction);
  return memory_at(to) != Memory::Local && memory_at(to) != Memory::Parameter;
}

bool can_try_both(BasicBlock& start, const llvm::SetVector<BasicBlock*>& between, BasicBlock* join) {
  if (!llvm::isa<llvm::BranchInst>(start.getTerminator()) ||
      !llvm::is_contained(llvm::successors(&start), join) || between.empty() || between.contains(&start))
    return false;
  const auto reports_overflow = [](const Instruction& one) {
    return callee_name(one).starts_with(hook_prefix);
  };
  if (llvm::any_of(*between.front(), reports_overflow)) return false;
  // Each block comes after all that lead to it, so there is no loop.
  llvm::SmallPtrSet<BasicBlock*, 8> earlier{&start};
  for (BasicBlock* block : between) {
    if (!llvm::all_of(*block, only_computes) ||
        !llvm::all_of(llvm::predecessors(block), [&](BasicBlock* from) { return earlier.contains(from); }))
      return false;
    earlier.insert(block);
  }
  return true;
}

}  // namespace

llvm::StringRef callee_name(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call != nullptr ? call->getCalledOperand()->getName() : "";
}

llvm::Function* defined_callee(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  return callee != nullptr && !callee->isDeclaration() ? callee : nullptr;
}

bool is_shuffle(const Instruction& instruction) {
  return callee_name(instruction).starts_with("llvm.nvvm.shfl.sync.");
}

Memory memory_at(const Value* pointer) {
  const Value* root = llvm::getUnderlyingObject(pointer, /*MaxLookup=*/0);
  if (llvm::isa<llvm::AllocaInst>(root)) return Memory::Local;
  if (const auto* parameter = llvm::dyn_cast<llvm::Argument>(root))
    return parameter->getParent()->use_empty() ? Memory::Global : Memory::Parameter;
  const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(root);
  if (global == nullptr || global->getAddressSpace() == ir::Shared) return Memory::SharedOrAny;
  return global->isConstant() ? Memory::Constant : Memory::Global;
}

Value* destination_of(Instruction& instruction) {
  if (auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) return block->getRawDest();
  auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
  return store != nullptr ? store->getPointerOperand() : nullptr;
}

bool uses_its_operands(const Instruction& instruction) {
  if (llvm::isa<llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst>(instruction)) return true;
  llvm::StringRef name = callee_name(instruction);
  if (name == "vprintf" || name == llvm::StringRef(ir::fail) || name == llvm::StringRef(ir::grid_sync))
    return true;
  return name.consume_front("llvm.nvvm.") &&
         llvm::any_of(std::array{"bar", "vote.", "match.", "mma.", "ldmatrix.", "cp.async."},
                      [&](const char* start) { return name.starts_with(start); });
}

Value* condition_of(Instruction& instruction) {
  if (auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&instruction)) return choice->getCondition();
  auto* branch = llvm::dyn_cast<llvm::BranchInst>(&instruction);
  return branch != nullptr && branch->isConditional() ? branch->getCondition() : nullptr;
}

Reach::Reach(llvm::Module& module) : module_(module), with_effects_(functions_reaching(module, has_effect)) {
  for (Instruction* instruction : instructions_of(module)) {
    if (is_shuffle(*instruction)) add(instruction);
  }
  for (size_t next = 0; next < values.size();) {  // it grows on the way
    const Value* value = values[next++];
    for (const llvm::Use& use : value->uses()) follow(use);
  }
}

void Reach::add(Value* value) {
  if (!value->getType()->isVoidTy()) values.insert(value);
}

void Reach::follow(const llvm::Use& use) {
  auto& user = *llvm::cast<Instruction>(use.getUser());
  if (const Value* to = destination_of(user)) {
    if (keeps_marks(to) && use.get() != to) add_loads();
  } else if (llvm::Function* callee = defined_callee(user)) {
    if (use.getOperandNo() < callee->arg_size()) add(callee->getArg(use.getOperandNo()));
  } else if (llvm::isa<llvm::ReturnInst>(user)) {
    if (!marked_results.insert(user.getFunction()).second) return;
    for (llvm::CallInst* call : calls_to(user.getFunction())) add(call);
  } else if (condition_of(user) != nullptr) {
    const std::optional<Choice>& choice = branches[&user] = choice_at(*user.getParent());
    if (choice) values.insert_range(choice->values);
  } else if (!uses_its_operands(user)) {
    add(&user);
  }
}

void Reach::add_loads() {
  if (std::exchange(reaches_memory, true)) return;
  for (llvm::LoadInst* load : instructions_of<llvm::LoadInst>(module_)) {
    if (keeps_marks(load->getPointerOperand())) add(load);
  }
}

std::optional<Choice> Reach::choice_at(BasicBlock& start) {
  const llvm::PostDominatorTree& tree =
      trees_.try_emplace(start.getParent(), *start.getParent()).first->second;
  Choice choice{tree.getNode(&start)->getIDom()->getBlock()};
  if (choice.join == nullptr) return std::nullopt;
  llvm::SetVector<BasicBlock*> between;
  const auto add_successors = [&](BasicBlock* block) {
    for (BasicBlock* next : llvm::successors(block)) {
      if (next != choice.join) between.insert(next);
    }
  };
  add_successors(&start);
  for (size_t next = 0; next < between.size();) {
    BasicBlock* block = between[next++];
    for (Instruction& instruction : *block) {
      if (has_effect(instruction) || with_effects_.contains(defined_callee(instruction))) return std::nullopt;
    }
    add_successors(block);
  }
  for (llvm::PHINode& phi : choice.join->phis()) choice.values.push_back(&phi);
  choice.can_try_both = !choice.values.empty() && can_try_both(start, between, choice.join);
  // When the branch ends a loop, it decides what the loop leaves behind.
  if (!between.contains(&start)) return choice;
  const auto is_outside = [&](llvm::User* user) {
    return !between.contains(llvm::cast<Instruction>(user)->getParent());
  };
  for (BasicBlock* block : between) {
    for (Instruction& instruction : *block) {
      if (llvm::any_of(instruction.users(), is_outside)) choice.values.push_back(&instruction);
    }
  }
  return choice;
}

}  // namespace kirc::host
