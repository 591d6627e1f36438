#include "compiler/backends/nvptx/selection_faults.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "compiler/support/ir_conventions.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::Instruction;
using llvm::Value;

// `sext(shl nsw x, n)` becomes a signed `mul.wide` by 2^n, which is negative when n is the top bit's place.
bool forget_that_shift_fits(Instruction& shift) {
  const auto* count = llvm::dyn_cast<llvm::ConstantInt>(shift.getOperand(1));
  if (!shift.hasNoSignedWrap() || !llvm::isa<llvm::Constant>(shift.getOperand(1)) ||
      (count != nullptr && count->getValue().ult(shift.getType()->getScalarSizeInBits() - 1)))
    return false;
  shift.setHasNoSignedWrap(false);
  return true;
}

// LLVM shifts each half of an i128 by the whole count, and then simplifies as if that were below 64.
bool shift_in_two_steps(Instruction& shift) {
  constexpr unsigned half = 64;
  llvm::Type* type = shift.getType();
  Value* count = shift.getOperand(1);
  const unsigned width = type->getScalarSizeInBits();
  if (width <= half || width > 2 * half || llvm::isa<llvm::Constant>(count)) return false;
  llvm::IRBuilder<> builder(&shift);
  const auto opcode = static_cast<Instruction::BinaryOps>(shift.getOpcode());
  Value* is_far = builder.CreateIsNotNull(builder.CreateAnd(count, half));
  Value* far = builder.CreateBinOp(opcode, shift.getOperand(0), llvm::ConstantInt::get(type, half));
  Value* start = builder.CreateSelect(is_far, far, shift.getOperand(0));
  replace_instruction(&shift, builder.CreateBinOp(opcode, start, builder.CreateAnd(count, half - 1)));
  return true;
}

// On its way to bf16, a true i1 becomes 1 where -1 is right.
bool choose_instead_of_converting(Instruction& conversion) {
  if (!conversion.getOperand(0)->getType()->isIntOrIntVectorTy(1)) return false;
  llvm::Type* type = conversion.getType();
  replace_instruction(&conversion,
                      llvm::IRBuilder<>(&conversion)
                          .CreateSelect(conversion.getOperand(0), llvm::ConstantFP::get(type, -1),
                                        llvm::ConstantFP::getZero(type)));
  return true;
}

// A masked load leaves rubbish in the lanes that it skips, whatever value was given for them.
bool fill_skipped_lanes(llvm::IntrinsicInst& load) {
  Value* otherwise = load.getArgOperand(2);
  if (llvm::isa<llvm::UndefValue>(otherwise)) return false;
  llvm::IRBuilder<> builder(&load);
  Instruction* bare = builder.Insert(load.clone());
  bare->setOperand(2, llvm::PoisonValue::get(load.getType()));
  replace_instruction(&load, builder.CreateSelect(load.getArgOperand(1), bare, otherwise));
  return true;
}

// From sm_100 LLVM multiplies f32 in pairs, and ptxas fuses such a product with a sum in spite of `.rn`.
bool multiply_lane_by_lane(Instruction& product) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(product.getType());
  if (type == nullptr || !type->getElementType()->isFloatTy()) return false;
  llvm::IRBuilder<> builder(&product);
  Value* result = llvm::PoisonValue::get(product.getType());
  for (uint64_t lane = 0; lane < type->getNumElements(); ++lane) {
    Value* a = builder.CreateExtractElement(product.getOperand(0), lane);
    Value* b = builder.CreateExtractElement(product.getOperand(1), lane);
    result = builder.CreateInsertElement(result, builder.CreateFMul(a, b), lane);
  }
  replace_instruction(&product, result);
  return true;
}

bool avoid_fault(Instruction& instruction) {
  switch (instruction.getOpcode()) {
    case Instruction::Shl: return shift_in_two_steps(instruction) || forget_that_shift_fits(instruction);
    case Instruction::LShr:
    case Instruction::AShr: return shift_in_two_steps(instruction);
    case Instruction::SIToFP: return choose_instead_of_converting(instruction);
    case Instruction::FMul: return multiply_lane_by_lane(instruction);
    case Instruction::AtomicCmpXchg: {  // PTX has no `atom.local`, and no other thread sees that memory
      auto& claim = llvm::cast<llvm::AtomicCmpXchgInst>(instruction);
      return claim.getPointerAddressSpace() == ir::Local && llvm::lowerAtomicCmpXchgInst(&claim);
    }
    default: {
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      return call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::masked_load &&
             fill_skipped_lanes(*call);
    }
  }
}

}  // namespace

bool avoid_selection_faults(llvm::Function& function) {
  bool changed = false;
  for (Instruction* instruction : instructions_of(function)) changed |= avoid_fault(*instruction);
  return changed;
}

}  // namespace kirc
