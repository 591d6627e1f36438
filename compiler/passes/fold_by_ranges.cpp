// With the extents' ranges known, this is what removes the code for negative indices and for floor division.
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>

#include "compiler/analysis/ranges.h"
#include "compiler/passes/function_passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using namespace llvm::PatternMatch;
using llvm::Instruction;
using llvm::Value;
using Range = Ranges::Range;

// New instructions are made beside the old, which stay until all is decided: the ranges refer to them.
class Folder {
 public:
  Folder(const Ranges& ranges, Instruction& instruction)
      : ranges_(ranges), instruction_(instruction), builder_(&instruction) {}

  // A value to take the instruction's place, if there is a better one.
  Value* fold() {
    if (instruction_.getType()->isIntegerTy() && !instruction_.use_empty()) {
      if (const Range range = ranges_.of(&instruction_); range.isSingleElement())
        return builder_.getInt(*range.getSingleElement());
    }
    if (instruction_.getNumOperands() == 0 || !operand(0)->getType()->isIntegerTy()) return nullptr;
    switch (instruction_.getOpcode()) {
      case Instruction::SRem:
      case Instruction::URem: return fold_remainder();
      case Instruction::SDiv:
        return are_not_negative() ? builder_.CreateUDiv(operand(0), operand(1), "", instruction_.isExact())
                                  : nullptr;
      case Instruction::AShr:
        return range(0).isAllNonNegative() ? builder_.CreateLShr(operand(0), operand(1)) : nullptr;
      case Instruction::SExt:
        return range(0).isAllNonNegative() ? builder_.CreateZExt(operand(0), instruction_.getType(), "", true)
                                           : nullptr;
      case Instruction::ICmp: return fold_sign_test();
      case Instruction::Call: return fold_intrinsic();
      default: return nullptr;
    }
  }

  bool add_flags() {
    using Wrapping = llvm::OverflowingBinaryOperator;
    auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(&instruction_);
    if (operation == nullptr || !llvm::isa<Wrapping>(operation) || !operation->getType()->isIntegerTy())
      return false;
    const auto never = [&](unsigned kind) {
      return Range::makeGuaranteedNoWrapRegion(operation->getOpcode(), range(1), kind).contains(range(0));
    };
    const bool gains_signed = !operation->hasNoSignedWrap() && never(Wrapping::NoSignedWrap);
    const bool gains_unsigned = !operation->hasNoUnsignedWrap() && never(Wrapping::NoUnsignedWrap);
    if (gains_signed) operation->setHasNoSignedWrap();
    if (gains_unsigned) operation->setHasNoUnsignedWrap();
    return gains_signed || gains_unsigned;
  }

 private:
  Value* operand(unsigned at) const { return instruction_.getOperand(at); }
  Range range(unsigned at) const { return ranges_.at(instruction_.getOperandUse(at)); }
  bool are_not_negative() const { return range(0).isAllNonNegative() && range(1).isAllNonNegative(); }

  Value* fold_remainder() {
    const bool is_signed = instruction_.getOpcode() == Instruction::SRem;
    if (is_signed && !are_not_negative())
      return range(0).abs().icmp(llvm::CmpInst::ICMP_ULT, range(1).abs()) ? operand(0) : nullptr;
    if (range(0).icmp(llvm::CmpInst::ICMP_ULT, range(1))) return operand(0);
    // Wrapping round the edge of a grid takes at most one subtraction.
    if (range(0).getUnsignedMax().lshr(1).ult(range(1).getUnsignedMin())) {
      return builder_.CreateSelect(builder_.CreateICmpULT(operand(0), operand(1)), operand(0),
                                   builder_.CreateSub(operand(0), operand(1)));
    }
    return is_signed ? builder_.CreateURem(operand(0), operand(1)) : nullptr;
  }

  // Floor division asks whether the signs of remainder and divisor differ.
  Value* fold_sign_test() {
    const auto predicate = llvm::cast<llvm::ICmpInst>(instruction_).getPredicate();
    auto* signs = llvm::dyn_cast<Instruction>(operand(0));
    if (signs == nullptr || signs->getOpcode() != Instruction::Xor ||
        !(predicate == llvm::CmpInst::ICMP_SLT
              ? match(operand(1), m_Zero())
              : predicate == llvm::CmpInst::ICMP_SGT && match(operand(1), m_AllOnes())))
      return nullptr;
    for (const unsigned side : {0, 1}) {
      if (ranges_.at(signs->getOperandUse(side)).isAllNonNegative())
        return builder_.CreateICmp(predicate, signs->getOperand(1 - side), operand(1));
    }
    return nullptr;
  }

  Value* fold_intrinsic() {
    if (const auto* extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&instruction_)) {
      const auto wins = llvm::ICmpInst::getNonStrictPredicate(extreme->getPredicate());
      if (range(0).icmp(wins, range(1))) return operand(0);
      return range(1).icmp(wins, range(0)) ? operand(1) : nullptr;
    }
    if (const auto* saturating = llvm::dyn_cast<llvm::SaturatingInst>(&instruction_);
        saturating != nullptr &&
        Range::makeGuaranteedNoWrapRegion(saturating->getBinaryOp(), range(1), saturating->getNoWrapKind())
            .contains(range(0)))
      return builder_.CreateBinOp(saturating->getBinaryOp(), operand(0), operand(1));
    const bool is_abs = match(&instruction_, m_Intrinsic<llvm::Intrinsic::abs>());
    return is_abs && range(0).isAllNonNegative() ? operand(0) : nullptr;
  }

  const Ranges& ranges_;
  Instruction& instruction_;
  llvm::IRBuilder<> builder_;
};

}  // namespace

bool fold_by_ranges(llvm::Function& function, const PassContext& context) {
  const auto& dominators = context.analyses.getResult<llvm::DominatorTreeAnalysis>(function);
  const Ranges ranges(function, dominators, context.analyses.getResult<llvm::LoopAnalysis>(function));
  bool changed = false;
  std::vector<std::pair<Instruction*, llvm::WeakTrackingVH>> replacements;
  for (Instruction* instruction : instructions_of(function)) {
    if (!dominators.isReachableFromEntry(instruction->getParent())) continue;
    Folder folder(ranges, *instruction);
    changed |= folder.add_flags();
    if (Value* better = folder.fold()) replacements.emplace_back(instruction, better);
  }
  for (const auto& [old, better] : replacements) {
    old->replaceAllUsesWith(better);
    if (!old->mayHaveSideEffects()) old->eraseFromParent();
  }
  return changed || !replacements.empty();
}

}  // namespace kirc
