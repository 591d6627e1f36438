#include "compiler/passes/address_faults.h"

#include <llvm/IR/GetElementPtrTypeIterator.h>

#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::Instruction;

constexpr llvm::StringLiteral fence_metadata = "kirc.index_fence";

// What the pass looks through for a constant.
Instruction* as_searched(llvm::Value* value) {
  auto* step = llvm::dyn_cast<Instruction>(value);
  if (step == nullptr) return nullptr;
  switch (step->getOpcode()) {
    case Instruction::Add:
    case Instruction::Sub:
    case Instruction::Or:
    case Instruction::Xor:
    case Instruction::SExt:
    case Instruction::ZExt:
    case Instruction::Trunc: return step;
    default: return nullptr;
  }
}

bool may_wrap(const Instruction& step, const Instruction& operand) {
  return llvm::isa<llvm::TruncInst>(step) ||
         (llvm::isa<llvm::SExtInst>(step) && operand.getOpcode() == Instruction::Add &&
          !operand.hasNoSignedWrap());
}

}  // namespace

bool fence_wrapping_indices(llvm::Function& function) {
  llvm::SmallVector<Instruction*> work;
  llvm::append_range(work, instructions_of<llvm::GetElementPtrInst>(function));
  llvm::SmallPtrSet<Instruction*, 32> seen;
  bool has_changed = false;
  while (!work.empty()) {
    Instruction* step = work.pop_back_val();
    for (llvm::Use& use : step->operands()) {
      Instruction* operand = as_searched(use);
      if (operand == nullptr) continue;
      // An address extends a narrow index by itself.
      const bool is_narrow_index =
          llvm::isa<llvm::GetElementPtrInst>(step) && !use->getType()->isIntegerTy(64);
      if (is_narrow_index || may_wrap(*step, *operand)) {
        auto* fence = new llvm::FreezeInst(operand, "", step->getIterator());
        fence->setMetadata(fence_metadata, llvm::MDNode::get(function.getContext(), {}));
        use.set(fence);
        has_changed = true;
      } else if (seen.insert(operand).second) {
        work.push_back(operand);
      }
    }
  }
  return has_changed;
}

bool remove_index_fences(llvm::Function& function) {
  bool has_changed = false;
  for (llvm::FreezeInst* fence : instructions_of<llvm::FreezeInst>(function)) {
    if (!fence->hasMetadata(fence_metadata)) continue;
    replace_instruction(fence, fence->getOperand(0));
    has_changed = true;
  }
  return has_changed;
}

// `p[..., i]` becomes `p[..., 0][i][0]`, which costs no instruction.
bool hide_extended_indices(llvm::Function& function) {
  bool has_changed = false;
  for (llvm::GetElementPtrInst* address : instructions_of<llvm::GetElementPtrInst>(function)) {
    if (!address->hasIndices() || address->getType()->isVectorTy()) continue;
    llvm::Use& last = *std::prev(address->idx_end());
    llvm::Value* index = last;
    if (!llvm::isa<llvm::SExtInst, llvm::ZExtInst>(index)) continue;
    const uint64_t stride = std::next(llvm::gep_type_begin(address), address->getNumIndices() - 1)
                                .getSequentialElementStride(function.getDataLayout());
    llvm::IRBuilder<> builder(address);
    llvm::Value* zero = llvm::ConstantInt::get(index->getType(), 0);
    last.set(zero);
    llvm::Value* start =
        address->hasAllZeroIndices() ? address->getPointerOperand() : builder.Insert(address->clone());
    replace_instruction(address, builder.CreateGEP(llvm::ArrayType::get(builder.getInt8Ty(), stride), start,
                                                   {index, zero}, "", address->getNoWrapFlags()));
    has_changed = true;
  }
  return has_changed;
}

}  // namespace kirc
