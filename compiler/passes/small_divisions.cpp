// A 64-bit division by a variable needs a guard against 0 and -1 before it, and floor division corrects its
// result afterwards. LLVM's own shortcut for small operands skips neither.
#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

#include "compiler/passes/function_passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::ConstantRange;
using llvm::Instruction;
using llvm::Value;

constexpr int most_divisions = 32;  // in a function
constexpr int most_depth = 4;       // of an operand that is computed again
constexpr size_t most_results = 24;
constexpr uint64_t small_end = uint64_t{1} << 32;

// The divisor as the program gave it, if a guard lies between it and the division.
Value* unguarded_divisor(const Instruction& division) {
  using namespace llvm::PatternMatch;
  Value* divisor = nullptr;
  const bool is_guarded =
      division.isIntDivRem() && division.getType()->isIntegerTy(64) &&
      match(division.getOperand(1),
            m_CombineOr(m_Select(m_Value(), m_One(), m_Value(divisor)), m_UMax(m_Value(divisor), m_One())));
  return is_guarded ? divisor : nullptr;
}

llvm::User::op_range inputs_of(Instruction& step) {
  auto* call = llvm::dyn_cast<llvm::CallInst>(&step);
  return call != nullptr ? call->args() : step.operands();
}

// A division, and what its block computes from the results and the operands alone.
struct Division {
  explicit Division(Instruction& first)
      : dividend(first.getOperand(0)), guard(first.getOperand(1)), divisor(unguarded_divisor(first)) {
    for (Instruction* next = &first; next != nullptr && results.size() < most_results;
         next = next->getNextNode()) {
      const bool is_result =
          llvm::any_of(next->operands(), [&](Value* one) { return results.contains(one); });
      const bool divides =
          next->isIntDivRem() && next->getOperand(0) == dividend && next->getOperand(1) == guard;
      if (divides || (is_result && can_compute(next, most_depth))) results.insert(next);
    }
  }

  bool can_compute(Value* value, int depth) const {
    if (value == dividend || value == divisor || llvm::isa<llvm::ConstantInt>(value) ||
        results.contains(value))
      return true;
    auto* step = llvm::dyn_cast<Instruction>(value);
    return depth > 0 && step != nullptr && step->getType()->isIntegerTy() && !step->isIntDivRem() &&
           llvm::isa<llvm::BinaryOperator, llvm::ICmpInst, llvm::SelectInst, llvm::CastInst,
                     llvm::MinMaxIntrinsic>(step) &&
           llvm::all_of(inputs_of(*step), [&](Value* operand) { return can_compute(operand, depth - 1); });
  }

  Value* dividend;
  Value* guard;
  Value* divisor;
  llvm::SetVector<Value*> results;
};

// Computes those results again before `end`, and folds what the operands' ranges decide.
class Arm {
 public:
  Arm(const Division& division, Instruction* end, bool is_small) : builder_(end), is_small_(is_small) {
    const auto from = [&](uint64_t least) {
      return is_small ? ConstantRange(llvm::APInt(64, least), llvm::APInt(64, small_end))
                      : ConstantRange::getFull(64);
    };
    known_.try_emplace(division.divisor, Known{division.divisor, from(1)});
    known_.try_emplace(division.dividend, Known{division.dividend, from(0)});
    if (!division.can_compute(division.guard, most_depth))
      known_.try_emplace(division.guard, Known{division.guard, ConstantRange::getFull(64)});
  }

  Value* copy_of(Value* original) { return find(original).value; }

 private:
  struct Known {
    Value* value;
    ConstantRange range;
  };

  Known find(Value* original) {
    if (const auto known = known_.find(original); known != known_.end()) return known->second;
    if (const auto* number = llvm::dyn_cast<llvm::ConstantInt>(original))
      return {original, number->getValue()};
    Known made = make(*llvm::cast<Instruction>(original));
    if (const llvm::APInt* only = made.range.getSingleElement()) made.value = builder_.getInt(*only);
    return known_.try_emplace(original, made).first->second;
  }

  Known make(Instruction& original) {
    llvm::SmallVector<Known, 3> operands;
    for (Value* operand : inputs_of(original)) operands.push_back(find(operand));
    if (llvm::isa<llvm::SelectInst>(original) && operands[0].range.isSingleElement())
      return operands[operands[0].range.getSingleElement()->isOne() ? 1 : 2];
    const ConstantRange range = range_of(original, operands);
    if (original.isIntDivRem() && is_small_ && operands[1].range.getActiveBits() <= 32) {
      const auto low = [&](const Known& one) {
        return builder_.CreateTrunc(one.value, builder_.getInt32Ty());
      };
      Value* a = low(operands[0]);
      Value* b = low(operands[1]);
      const bool is_quotient =
          original.getOpcode() == Instruction::SDiv || original.getOpcode() == Instruction::UDiv;
      Value* result = is_quotient ? builder_.CreateUDiv(a, b) : builder_.CreateURem(a, b);
      return {builder_.CreateZExt(result, original.getType()), range};
    }
    Instruction* copy = builder_.Insert(original.clone());
    for (const auto& [at, operand] : llvm::enumerate(operands)) copy->setOperand(at, operand.value);
    copy->setDebugLoc(original.getDebugLoc());
    Value* simpler = llvm::simplifyInstruction(copy, copy->getDataLayout());
    return {simpler != nullptr ? simpler : copy, range};
  }

  static ConstantRange range_of(const Instruction& step, llvm::ArrayRef<Known> operands) {
    const unsigned width = step.getType()->getIntegerBitWidth();
    const ConstantRange& first = operands[0].range;
    if (const auto* cast = llvm::dyn_cast<llvm::CastInst>(&step))
      return first.castOp(cast->getOpcode(), width);
    const ConstantRange& second = operands[1].range;
    if (const auto* sum = llvm::dyn_cast<llvm::BinaryOperator>(&step))
      return first.binaryOp(sum->getOpcode(), second);
    if (const auto* pick = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&step))
      return ConstantRange::intrinsic(pick->getIntrinsicID(), {first, second});
    const auto* test = llvm::dyn_cast<llvm::ICmpInst>(&step);
    if (test == nullptr) return second.unionWith(operands[2].range);
    if (first.icmp(test->getPredicate(), second)) return llvm::APInt(1, 1);
    if (first.icmp(test->getInversePredicate(), second)) return llvm::APInt(1, 0);
    return ConstantRange::getFull(width);
  }

  llvm::IRBuilder<> builder_;
  bool is_small_;
  llvm::DenseMap<Value*, Known> known_;
};

void split(Instruction& first) {
  const Division division(first);
  llvm::IRBuilder<> builder(&first);
  Value* both = builder.CreateFreeze(builder.CreateOr(division.dividend, division.divisor));
  Value* is_small =
      builder.CreateAnd(builder.CreateICmpULT(both, builder.getInt64(small_end)),
                        builder.CreateIsNotNull(builder.CreateTrunc(division.divisor, builder.getInt32Ty())));
  Instruction* small_arm_end = nullptr;
  Instruction* other_arm_end = nullptr;
  llvm::SplitBlockAndInsertIfThenElse(is_small, first.getIterator(), &small_arm_end, &other_arm_end);
  Arm small(division, small_arm_end, true);
  Arm other(division, other_arm_end, false);

  builder.SetInsertPoint(&first);
  std::vector<std::pair<Value*, Value*>> replacements;
  for (Value* result : division.results) {
    if (llvm::all_of(result->users(), [&](Value* user) { return division.results.contains(user); })) continue;
    llvm::PHINode* merged = builder.CreatePHI(result->getType(), 2);
    merged->addIncoming(small.copy_of(result), small_arm_end->getParent());
    merged->addIncoming(other.copy_of(result), other_arm_end->getParent());
    replacements.emplace_back(result, merged);
  }
  for (const auto& [result, merged] : replacements) result->replaceAllUsesWith(merged);
  llvm::SmallVector<llvm::WeakTrackingVH> unused(division.results.begin(), division.results.end());
  for (Instruction* end : {small_arm_end, other_arm_end}) {
    for (Instruction& copy : *end->getParent()) unused.emplace_back(&copy);
  }
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(unused);
}

}  // namespace

bool split_off_small_divisions(llvm::Function& function, const PassContext& context) {
  // Elsewhere the guard runs once.
  llvm::SmallVector<llvm::WeakVH> divisions;
  for (Instruction* division : instructions_of(function)) {
    if (divisions.size() == most_divisions || unguarded_divisor(*division) == nullptr) continue;
    const llvm::Loop* loop =
        context.analyses.getResult<llvm::LoopAnalysis>(function).getLoopFor(division->getParent());
    if (loop != nullptr && !loop->isLoopInvariant(division->getOperand(1))) divisions.emplace_back(division);
  }
  // An earlier division may have taken a later one, or its guard, among its results.
  for (Value* division : divisions) {
    auto* first = llvm::cast_if_present<Instruction>(division);
    if (first != nullptr && unguarded_divisor(*first) != nullptr) split(*first);
  }
  return !divisions.empty();
}

}  // namespace kirc
