// What follows from arrays that do not overlap. `noalias` would also promise that no other thread changes the
// memory, so a kernel whose threads can exchange data gets alias scopes, which a barrier still stops.
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>

#include "compiler/analysis/waiting.h"
#include "compiler/passes/passes.h"
#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_effects.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

struct Conduct {
  bool finds_pointers = false;  // it may reach an array other than through its parameter
  bool synchronises = false;
  bool may_wait = false;  // for a write from outside the launch
  bool polls = false;     // a loop would never end if its load were moved out
};

bool has_foreign_address(const llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantExpr>(value);
  return constant != nullptr && (constant->getOpcode() == llvm::Instruction::IntToPtr ||
                                 llvm::any_of(constant->operands(), has_foreign_address));
}

bool holds_pointer(const llvm::Type* type) {
  return type->isPointerTy() || llvm::any_of(type->subtypes(), holds_pointer);
}

void observe_call(const llvm::CallInst& call, Conduct& conduct) {
  if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand())) {
    conduct.finds_pointers |= ptx->getAsmString().contains('[') || holds_pointer(call.getType());
  } else if (llvm::isa<llvm::IntrinsicInst>(call)) {
    conduct.finds_pointers |= holds_pointer(call.getType());
  } else {
    conduct.finds_pointers |= may_synchronise(call);
  }
}

Conduct conduct_of(llvm::Function& kernel) {
  Conduct conduct;
  llvm::SetVector<llvm::Function*> functions;
  functions.insert(&kernel);
  for (size_t next = 0; next < functions.size(); ++next) {
    const Waiting waiting = waiting_in(*functions[next]);
    conduct.may_wait |= waiting.in_step;
    conduct.polls |= waiting.polls;
    for (llvm::Instruction& instruction : llvm::instructions(*functions[next])) {
      conduct.synchronises |= may_synchronise(instruction);
      conduct.may_wait |= may_fence(instruction);
      conduct.finds_pointers |= llvm::isa<llvm::IntToPtrInst>(instruction) ||
                                llvm::any_of(instruction.operands(), has_foreign_address);
      if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
        observe_call(*call, conduct);
        llvm::Function* callee = call->getCalledFunction();
        if (callee != nullptr && !callee->isDeclaration() &&
            callee->getName() != llvm::StringRef(ir::report_failure))
          functions.insert(callee);
      } else if (instruction.mayReadFromMemory()) {
        conduct.finds_pointers |= holds_pointer(instruction.getType());
        conduct.may_wait |= may_synchronise(instruction) && !instruction.use_empty();
      }
    }
  }
  return conduct;
}

// Atomics get none, so that plain accesses stay on their side of a lock.
void add_scopes(llvm::Function& kernel, llvm::ArrayRef<llvm::Argument*> apart) {
  llvm::MDBuilder builder(kernel.getContext());
  llvm::MDNode* domain = builder.createAnonymousAliasScopeDomain();
  llvm::SmallVector<llvm::Metadata*> scopes;
  while (scopes.size() < apart.size()) scopes.push_back(builder.createAnonymousAliasScope(domain));
  for (llvm::Instruction& access : llvm::instructions(kernel)) {
    const llvm::Value* pointer = llvm::getLoadStorePointerOperand(&access);
    if (pointer == nullptr || may_synchronise(access)) continue;
    const llvm::Value* array = llvm::getUnderlyingObject(pointer, /*MaxLookup=*/0);
    if (!llvm::isa<llvm::Argument>(array)) continue;
    llvm::SmallVector<llvm::Metadata*> others = scopes;
    const auto add = [&](unsigned kind, llvm::ArrayRef<llvm::Metadata*> list) {
      access.setMetadata(kind, llvm::MDNode::concatenate(access.getMetadata(kind),
                                                         llvm::MDNode::get(kernel.getContext(), list)));
    };
    if (const auto* own = llvm::find(apart, array); own != apart.end()) {
      add(llvm::LLVMContext::MD_alias_scope, scopes[own - apart.begin()]);
      others.erase(others.begin() + (own - apart.begin()));
    }
    add(llvm::LLVMContext::MD_noalias, others);
  }
}

}  // namespace

void separate_arrays(llvm::Function& kernel, const Quantities& quantities, const Facts& facts) {
  if (std::cmp_not_equal(quantities.slot_count, kernel.arg_size())) return;  // apply_facts() reports it
  llvm::SmallVector<llvm::Argument*> apart;
  llvm::SmallVector<llvm::Argument*> measured;  // their overlaps are not known, but those of `apart` are
  for (const ArrayQuantities& array : quantities.arrays) {
    llvm::Argument* data = kernel.getArg(array.slots.data());
    const bool is_apart = facts[array.address + 2].most <= 0 || data->hasAttribute(ir::restrict_attribute);
    (is_apart ? apart : measured).push_back(data);
  }
  const bool has_other_pointers = llvm::any_of(kernel.args(), [&](llvm::Argument& argument) {
    return holds_pointer(argument.getType()) && !argument.use_empty() &&
           llvm::none_of(quantities.arrays, [&](const ArrayQuantities& array) {
             return std::cmp_less_equal(array.slots.first(), argument.getArgNo()) &&
                    std::cmp_less_equal(argument.getArgNo(), array.slots.data());
           });
  });
  if (apart.empty() || has_other_pointers) return;
  const Conduct conduct = conduct_of(kernel);
  if (conduct.finds_pointers || conduct.polls) return;

  const auto make_constant = [](llvm::Argument* data) {
    if (!data->onlyReadsMemory()) data->addAttr(llvm::Attribute::ReadOnly);
    data->addAttr(llvm::Attribute::NoAlias);
  };
  if (!conduct.may_wait && llvm::all_of(measured, is_only_read)) llvm::for_each(measured, make_constant);
  for (llvm::Argument* data : apart) {
    if (!conduct.may_wait && is_only_read(data)) make_constant(data);
    if (!conduct.synchronises) data->addAttr(llvm::Attribute::NoAlias);
  }
  llvm::erase_if(apart, [](const llvm::Argument* data) { return data->hasNoAliasAttr(); });
  if (!apart.empty()) add_scopes(kernel, apart);
}

}  // namespace kirc
