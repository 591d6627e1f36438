// A GPU's registers have 32 bits. A 64-bit sum or comparison takes two instructions, a product four, and a
// division a subroutine.
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>

#include "compiler/analysis/ranges.h"
#include "compiler/passes/function_passes.h"
#include "compiler/passes/low_halves.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::Instruction;
using llvm::Value;
using Range = Ranges::Range;

// With which extension the low half gives the value back.
struct Fit {
  bool as_signed;
  bool as_unsigned;

  explicit Fit(const Range& range)
      : as_signed(range.getMinSignedBits() <= 32), as_unsigned(range.getActiveBits() <= 32) {}
  Fit operator&(Fit other) const {
    other.as_signed &= as_signed;
    other.as_unsigned &= as_unsigned;
    return other;
  }
  explicit operator bool() const { return as_signed || as_unsigned; }
};

bool is_wide(const Value* value) { return value->getType()->isIntegerTy(64); }

class Narrower {
 public:
  Narrower(llvm::Function& function, const Ranges& ranges)
      : ranges_(ranges), builder_(function.getContext()) {}

  void visit(Instruction& instruction) {
    builder_.SetInsertPoint(&instruction);
    if (auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
      for (llvm::Use& index : address->indices()) extend_operand(index);
    } else if (auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&instruction)) {
      narrow_switch(*choice);
    } else if (instruction.getNumOperands() > 0 && is_wide(instruction.getOperand(0))) {
      if (Value* narrow = narrow_operation(instruction)) replacements_.emplace_back(&instruction, narrow);
    }
  }

  // Only now does the function change, since the ranges refer to it as it was.
  void finish(llvm::Function& function) {
    for (const auto& [wide, twin] : halves_.twins()) {
      const Fit fit(ranges_.of(wide));
      if (!fit) continue;
      if (llvm::isa<llvm::OverflowingBinaryOperator>(wide)) keep_flags(*wide, *twin);
      insert_after(builder_, wide);
      replacements_.emplace_back(wide, extend(twin, fit));
    }
    for (const auto& [use, value] : operands_) use->set(value);
    for (const auto& [old, value] : replacements_) old->replaceAllUsesWith(value);
    halves_.tidy(function);
    // A result that was narrowed after its users were is now truncated just after its extension.
    for (llvm::TruncInst* cut : instructions_of<llvm::TruncInst>(function)) {
      const auto* extension = llvm::dyn_cast<llvm::CastInst>(cut->getOperand(0));
      if (extension != nullptr && extension->getSrcTy() == cut->getType() &&
          llvm::isa<llvm::ZExtInst, llvm::SExtInst>(extension))
        replace_instruction(cut, extension->getOperand(0));
    }
  }

 private:
  Fit fit_of(const Instruction& instruction, unsigned at) const {
    return Fit(ranges_.at(instruction.getOperandUse(at)));
  }
  Value* low(const Instruction& instruction, unsigned at) { return halves_.of(instruction.getOperand(at)); }

  Value* extend(Value* narrow, Fit fit) {
    return fit.as_unsigned ? builder_.CreateZExt(narrow, builder_.getInt64Ty(), "", fit.as_signed)
                           : builder_.CreateSExt(narrow, builder_.getInt64Ty());
  }

  void extend_operand(llvm::Use& use) {
    if (!is_wide(use.get()) || llvm::isa<llvm::Constant, llvm::CastInst>(use.get())) return;
    if (const Fit fit(ranges_.at(use)); fit) operands_.emplace_back(&use, extend(halves_.of(use.get()), fit));
  }

  // With 32-bit operands the wide operation cannot wrap; so if its result fits, neither does the narrow one.
  void keep_flags(const Instruction& wide, Instruction& twin) const {
    const Fit fit = Fit(ranges_.of(&wide)) & fit_of(wide, 0) & fit_of(wide, 1);
    twin.setHasNoSignedWrap(fit.as_signed && wide.hasNoSignedWrap());
    twin.setHasNoUnsignedWrap(fit.as_unsigned && wide.hasNoUnsignedWrap());
  }

  Value* narrow_operation(Instruction& operation) {
    const Fit first = fit_of(operation, 0);
    switch (operation.getOpcode()) {
      case Instruction::Trunc:
        if (operation.getType()->getIntegerBitWidth() > 32) return nullptr;
        return builder_.CreateTrunc(low(operation, 0), operation.getType());
      case Instruction::SIToFP:
      case Instruction::UIToFP:
        if (first.as_unsigned) return builder_.CreateUIToFP(low(operation, 0), operation.getType());
        if (!first.as_signed || operation.getOpcode() == Instruction::UIToFP) return nullptr;
        return builder_.CreateSIToFP(low(operation, 0), operation.getType());
      case Instruction::ICmp: return narrow_comparison(llvm::cast<llvm::ICmpInst>(operation));
      case Instruction::Mul:  // one instruction multiplies two halves to a whole
        if (const Fit both = first & fit_of(operation, 1); both && !Fit(ranges_.of(&operation))) {
          for (llvm::Use& factor : operation.operands()) {
            Fit same = both;
            same.as_signed &= !both.as_unsigned;  // so that the backend keeps both extensions alike
            operands_.emplace_back(&factor, extend(halves_.of(factor.get()), same));
          }
        }
        return nullptr;
      case Instruction::LShr:
      case Instruction::AShr:
        if (ranges_.at(operation.getOperandUse(1)).getUnsignedMax().uge(32)) return nullptr;
        return narrow_binary(operation, first, operation.getOpcode() == Instruction::AShr);
      case Instruction::UDiv:
      case Instruction::URem: return narrow_binary(operation, first & fit_of(operation, 1), false);
      case Instruction::SDiv:
      case Instruction::SRem:  // the least i32 over -1 would overflow
        if (ranges_.at(operation.getOperandUse(0)).contains(llvm::APInt(64, INT32_MIN, true))) return nullptr;
        return narrow_binary(operation, first & fit_of(operation, 1), true);
      case Instruction::Call: return narrow_extreme(llvm::dyn_cast<llvm::MinMaxIntrinsic>(&operation));
      default: return nullptr;
    }
  }

  void narrow_switch(llvm::SwitchInst& choice) {
    if (!is_wide(choice.getCondition()) || !fit_of(choice, 0).as_signed ||
        llvm::any_of(choice.cases(),
                     [](const auto& one) { return !one.getCaseValue()->getValue().isSignedIntN(32); }))
      return;
    choice.setCondition(low(choice, 0));
    for (const auto& one : choice.cases())
      one.setValue(builder_.getInt(one.getCaseValue()->getValue().trunc(32)));
  }

  Value* narrow_comparison(const llvm::ICmpInst& comparison) {
    const Fit both = fit_of(comparison, 0) & fit_of(comparison, 1);
    if (!both) return nullptr;
    Value* left = low(comparison, 0);
    return builder_.CreateICmp(both.as_signed ? comparison.getPredicate() : comparison.getUnsignedPredicate(),
                               left, low(comparison, 1));
  }

  Value* narrow_binary(const Instruction& operation, Fit operands, bool is_signed) {
    if (!(is_signed ? operands.as_signed : operands.as_unsigned)) return nullptr;
    Value* left = low(operation, 0);
    Value* narrow = builder_.CreateBinOp(llvm::cast<llvm::BinaryOperator>(operation).getOpcode(), left,
                                         low(operation, 1));
    return builder_.CreateIntCast(narrow, operation.getType(), is_signed);
  }

  Value* narrow_extreme(const llvm::MinMaxIntrinsic* extreme) {
    if (extreme == nullptr || !(fit_of(*extreme, 0) & fit_of(*extreme, 1)).as_signed) return nullptr;
    Value* left = low(*extreme, 0);
    return builder_.CreateSExt(
        builder_.CreateBinaryIntrinsic(extreme->getIntrinsicID(), left, low(*extreme, 1)),
        extreme->getType());
  }

  const Ranges& ranges_;
  llvm::IRBuilder<> builder_;
  LowHalves halves_;
  std::vector<std::pair<Instruction*, llvm::WeakTrackingVH>> replacements_;
  std::vector<std::pair<llvm::Use*, Value*>> operands_;
};

}  // namespace

bool narrow_integers(llvm::Function& function, const PassContext& context) {
  const Ranges ranges(function, context.analyses.getResult<llvm::DominatorTreeAnalysis>(function),
                      context.analyses.getResult<llvm::LoopAnalysis>(function));
  Narrower narrower(function, ranges);
  for (Instruction* instruction : instructions_of(function)) narrower.visit(*instruction);
  narrower.finish(function);
  return true;
}

}  // namespace kirc
