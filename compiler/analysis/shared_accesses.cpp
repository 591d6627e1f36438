#include "compiler/analysis/shared_accesses.h"

#include <llvm/ADT/IntEqClasses.h>
#include <llvm/Analysis/MemoryLocation.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "compiler/support/ir_conventions.h"

namespace kirc {
namespace {

bool is_private_or_constant(const llvm::Value* pointer) {
  const llvm::Value* array = array_of(pointer);
  const auto* global = llvm::dyn_cast_or_null<llvm::GlobalVariable>(array);
  return llvm::isa_and_nonnull<llvm::AllocaInst>(array) || (global != nullptr && global->isConstant());
}

llvm::SmallVector<Access, 2> accesses_of(llvm::Instruction& instruction) {
  llvm::SmallVector<Access, 2> accesses;
  const auto add = [&](const llvm::MemoryLocation& place, bool reads, bool writes) {
    if (is_private_or_constant(place.Ptr)) return;
    const auto bytes =
        static_cast<int64_t>(place.Size.hasValue() ? place.Size.getValue().getFixedValue() : 0);
    accesses.push_back({&instruction, const_cast<llvm::Value*>(place.Ptr), bytes, reads, writes});
  };
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (!instruction.mayReadOrWriteMemory()) return accesses;
  if (const std::optional<llvm::MemoryLocation> place = llvm::MemoryLocation::getOrNone(&instruction)) {
    // An atomic whose result is unused shows its thread nothing.
    add(*place, !instruction.use_empty(), instruction.mayWriteToMemory());
  } else if (call != nullptr && call->onlyAccessesInaccessibleMemOrArgMem()) {
    for (const llvm::Use& argument : call->args()) {
      const unsigned at = argument.getOperandNo();
      if (argument->getType()->isPointerTy() && !call->doesNotAccessMemory(at)) {
        add(llvm::MemoryLocation::getForArgument(call, at, nullptr), !call->onlyWritesMemory(at),
            !call->onlyReadsMemory(at));
      }
    }
  } else if (call != nullptr) {
    accesses.push_back({&instruction, nullptr, 0, call->mayReadFromMemory(), call->mayWriteToMemory()});
  }
  return accesses;
}

}  // namespace

bool is_any_barrier(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return call != nullptr && call->getCalledFunction()->getName().starts_with("llvm.nvvm.bar");
}

std::vector<std::vector<Access>> accesses_between_barriers(llvm::Function& function) {
  llvm::DenseMap<const llvm::BasicBlock*, unsigned> first_stretch;
  for (const llvm::BasicBlock& block : function) first_stretch.try_emplace(&block, first_stretch.size());
  unsigned stretches = first_stretch.size();
  llvm::IntEqClasses joined(stretches);
  std::vector<std::pair<unsigned, Access>> found;
  for (llvm::BasicBlock& block : function) {
    unsigned stretch = first_stretch[&block];
    for (llvm::Instruction& instruction : block) {
      if (is_any_barrier(instruction)) {
        stretch = stretches++;
        continue;
      }
      for (const Access& access : accesses_of(instruction)) found.emplace_back(stretch, access);
    }
    joined.grow(stretches);
    for (const llvm::BasicBlock* next : llvm::successors(&block)) {
      if (!llvm::isa<llvm::ReturnInst>(next->front())) joined.join(stretch, first_stretch[next]);
    }
  }
  joined.compress();
  std::vector<std::vector<Access>> groups(joined.getNumClasses());
  for (const auto& [stretch, access] : found) groups[joined[stretch]].push_back(access);
  std::erase_if(groups, [](const std::vector<Access>& group) { return group.empty(); });
  return groups;
}

const llvm::Value* array_of(const llvm::Value* pointer) {
  if (pointer == nullptr) return nullptr;
  const llvm::Value* array = llvm::getUnderlyingObjectAggressive(pointer);
  const auto is_dynamic = [](const llvm::GlobalVariable& global) {
    return global.getAddressSpace() == ir::Shared && global.isDeclaration();
  };
  if (const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(array);
      global != nullptr && is_dynamic(*global))
    return &*llvm::find_if(global->getParent()->globals(), is_dynamic);
  return llvm::isa<llvm::Argument, llvm::GlobalVariable, llvm::AllocaInst>(array) ? array : nullptr;
}

}  // namespace kirc
