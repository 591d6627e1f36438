// Numba puts most integer divisions behind a test for a divisor of 0. There LLVM can neither share equal ones
// nor take one out of a loop, so they move above it.
#include "compiler/import/integer_divisions.h"

#include <llvm/IR/PatternMatch.h>

#include "compiler/support/ir_helpers.h"

namespace kirc::importing {
namespace {

using namespace llvm::PatternMatch;
using llvm::Instruction;
using llvm::Value;

// The branch that skips `division` for a divisor of 0, if both operands are known by then.
Instruction* test_for_zero(Instruction& division) {
  constexpr int most_tests = 2;  // the other is for the most negative number over -1
  const auto* dividend = llvm::dyn_cast<Instruction>(division.getOperand(0));
  const auto is_zero = m_SpecificICmp(llvm::CmpInst::ICMP_EQ, m_Specific(division.getOperand(1)), m_Zero());
  llvm::BasicBlock* block = division.getParent();
  for (int passed = 0; passed < most_tests; ++passed) {
    llvm::BasicBlock* above = block->getSinglePredecessor();
    if (above == nullptr || (dividend != nullptr && dividend->getParent() == block)) return nullptr;
    if (match(above->getTerminator(), m_Br(is_zero, m_BasicBlock(), m_SpecificBB(block))))
      return above->getTerminator();
    block = above;
  }
  return nullptr;
}

// The same value as `division` wherever that has one, and some value for all other operands.
Value* divide_safely(Instruction& division, Instruction& before) {
  llvm::IRBuilder<> builder(&before);
  builder.SetCurrentDebugLocation(division.getDebugLoc());
  const auto opcode = static_cast<Instruction::BinaryOps>(division.getOpcode());
  Value* a = division.getOperand(0);
  Value* b = division.getOperand(1);
  Value* is_special = builder.CreateIsNull(b);
  Value* by_minus_one = nullptr;
  if (opcode == Instruction::SDiv || opcode == Instruction::SRem) {
    by_minus_one = builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(b->getType()));
    is_special = builder.CreateOr(is_special, by_minus_one);
  }
  Value* result = builder.CreateBinOp(
      opcode, a, builder.CreateSelect(is_special, llvm::ConstantInt::get(b->getType(), 1), b));
  return opcode == Instruction::SDiv ? builder.CreateSelect(by_minus_one, builder.CreateNeg(a), result)
                                     : result;
}

}  // namespace

void settle_division(Instruction& division) {
  Value* divisor = division.getOperand(1);
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(divisor); known != nullptr && !known->isZero())
    return;
  if (Instruction* test = test_for_zero(division))
    return replace_instruction(&division, divide_safely(division, *test));
  // A GPU gives some number and goes on. LLVM would conclude that the divisor is not 0.
  llvm::IRBuilder<> builder(&division);
  division.setOperand(1, builder.CreateSelect(builder.CreateIsNull(divisor),
                                              llvm::ConstantInt::get(divisor->getType(), 1), divisor));
}

}  // namespace kirc::importing
