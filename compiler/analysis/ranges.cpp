// Each sweep walks the dominator tree and starts from what the last one found. Every sweep's result is sound,
// so they can stop at any time.
#include "compiler/analysis/ranges.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Support/SaveAndRestore.h>

namespace kirc {
namespace {

using namespace llvm::PatternMatch;
using llvm::Value;
using Range = Ranges::Range;

constexpr int max_sweeps = 5;
constexpr int max_depth = 6;  // of conditions
constexpr auto prefer = Range::Signed;

bool is_integer(const Value* value) { return value->getType()->isIntegerTy(); }
Range everything(const Value* value) { return Range::getFull(value->getType()->getIntegerBitWidth()); }

Range declared_range(const llvm::Instruction& instruction) {
  Range range = everything(&instruction);
  if (const llvm::MDNode* listed = instruction.getMetadata(llvm::LLVMContext::MD_range))
    range = llvm::getConstantRangeFromMetadata(*listed);
  if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction))
    range = range.intersectWith(call->getRange().value_or(range));
  return range;
}

}  // namespace

Ranges::Ranges(llvm::Function& function, const llvm::DominatorTree& dominators, const llvm::LoopInfo& loops)
    : dominators_(dominators), loops_(loops) {
  // The first sweep finds the loops' bounds, and only the second can use them.
  sweep(function);
  for (int done = 1; !loops.empty() && done < max_sweeps && sweep(function); ++done) {
  }
}

Range Ranges::of(const Value* value) const {
  if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value)) return {constant->getValue()};
  if (const auto* argument = llvm::dyn_cast<llvm::Argument>(value))
    return argument->getRange().value_or(everything(value));
  const auto found = defined_.find(value);
  return found != defined_.end() ? found->second : everything(value);
}

Range Ranges::at(const llvm::Use& use) const {
  const auto found = used_.find(&use);
  return found != used_.end() ? found->second.intersectWith(of(use.get()), prefer) : of(use.get());
}

Range Ranges::now(const Value* value) const {
  const auto found = confined_.find(value);
  return found != confined_.end() ? found->second : of(value);
}

bool Ranges::settle(const Value* value, const Range& range) {
  const Range before = of(value);
  const Range after = range.intersectWith(before, prefer);
  if (after == before) return false;
  defined_.insert_or_assign(value, after);
  return true;
}

// Children come in reverse post-order, so a block follows all that lead to it, but for loops.
bool Ranges::sweep(llvm::Function& function) {
  counters_changed_ = false;
  llvm::DenseMap<const llvm::BasicBlock*, llvm::SmallVector<llvm::BasicBlock*, 2>> children;
  for (llvm::BasicBlock* block : llvm::post_order(&function)) {
    if (const llvm::DomTreeNode* parent = dominators_.getNode(block)->getIDom())
      children[parent->getBlock()].push_back(block);
  }
  std::vector<std::pair<llvm::BasicBlock*, size_t>> waiting{{&function.getEntryBlock(), 0}};
  while (!waiting.empty()) {
    const auto [block, known] = waiting.back();
    waiting.pop_back();
    undo_to(known);
    if (const llvm::BasicBlock* only = block->getSinglePredecessor()) assume_edge(*only, *block);
    visit(*block);
    leave(*block);
    for (llvm::BasicBlock* child : children.lookup(block)) waiting.emplace_back(child, undo_.size());
  }
  undo_to(0);
  return counters_changed_;
}

void Ranges::visit(llvm::BasicBlock& block) {
  if (loops_.isLoopHeader(&block)) count_loop(*loops_.getLoopFor(&block));
  for (llvm::Instruction& instruction : block) {
    if (const auto* phi = llvm::dyn_cast<llvm::PHINode>(&instruction)) {
      if (!is_integer(phi)) continue;
      Range merged = Range::getEmpty(phi->getType()->getIntegerBitWidth());
      for (const llvm::Use& incoming : phi->incoming_values())
        merged = merged.unionWith(at(incoming), prefer);
      settle(phi, merged);
      continue;
    }
    for (const llvm::Use& operand : instruction.operands()) {
      if (const auto found = confined_.find(operand.get()); found != confined_.end())
        used_.insert_or_assign(&operand, found->second);
    }
    if (is_integer(&instruction)) settle(&instruction, evaluate(instruction, 0));
  }
}

void Ranges::leave(llvm::BasicBlock& block) {
  constexpr unsigned most_predecessors = 256;  // finding a phi's entry takes a search
  for (const llvm::BasicBlock* next : llvm::successors(&block)) {
    const size_t known = undo_.size();
    if (!next->phis().empty()) assume_edge(block, *next);
    for (const llvm::PHINode& phi : next->phis()) {
      if (!is_integer(&phi) || phi.getNumIncomingValues() > most_predecessors) continue;
      const llvm::Use& incoming = phi.getOperandUse(phi.getBasicBlockIndex(&block));
      used_.insert_or_assign(&incoming, reevaluate(incoming.get(), 2));
    }
    undo_to(known);
  }
}

// A value may have been computed before the branch that tells more of its operands.
Range Ranges::reevaluate(const Value* value, int depth) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (depth <= 0 || instruction == nullptr || llvm::isa<llvm::PHINode>(instruction)) return now(value);
  return evaluate(*instruction, depth - 1).intersectWith(now(value), prefer);
}

Range Ranges::evaluate(const llvm::Instruction& instruction, int depth) {
  const auto operand = [&](unsigned at) { return reevaluate(instruction.getOperand(at), depth); };
  const unsigned width = instruction.getType()->getIntegerBitWidth();
  if (const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(&instruction)) {
    const auto* wrapping = llvm::dyn_cast<llvm::OverflowingBinaryOperator>(operation);
    Range result =
        wrapping != nullptr && wrapping->getNoWrapKind() != 0
            ? operand(0).overflowingBinaryOp(operation->getOpcode(), operand(1), wrapping->getNoWrapKind())
            : operand(0).binaryOp(operation->getOpcode(), operand(1));
    if (match(operation, m_DisjointOr(m_Value(), m_Value())))
      result = result.intersectWith(operand(0).add(operand(1)), prefer);
    if (const llvm::APInt* mask = nullptr;
        match(operation, m_And(m_Value(), m_APInt(mask))) && mask->isShiftedMask()) {
      // If it clears only low bits, it rounds down, which keeps the order.
      const Range whole = operand(0);
      if (whole.getActiveBits() <= mask->getActiveBits() && !whole.isEmptySet())
        result = result.intersectWith(
            Range::getNonEmpty(whole.getSignedMin() & *mask, (whole.getSignedMax() & *mask) + 1), prefer);
    }
    if (operation->getOpcode() != llvm::Instruction::Add) return result;
    return result.intersectWith(evaluate_choice(instruction), prefer);
  }
  if (llvm::isa<llvm::SelectInst>(instruction)) return evaluate_choice(instruction);
  if (const auto* comparison = llvm::dyn_cast<llvm::ICmpInst>(&instruction);
      comparison != nullptr && is_integer(comparison->getOperand(0))) {
    const Range left = operand(0);
    const Range right = operand(1);
    if (left.icmp(comparison->getPredicate(), right)) return {llvm::APInt(1, 1)};
    return left.icmp(comparison->getInversePredicate(), right) ? Range(llvm::APInt(1, 0)) : Range::getFull(1);
  }
  if (llvm::isa<llvm::ZExtInst, llvm::SExtInst, llvm::TruncInst>(instruction))
    return operand(0).castOp(llvm::cast<llvm::CastInst>(instruction).getOpcode(), width);
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      call != nullptr && Range::isIntrinsicSupported(call->getIntrinsicID())) {
    llvm::SmallVector<Range, 2> arguments;
    for (unsigned at = 0; at < call->arg_size(); ++at) arguments.push_back(operand(at));
    return Range::intrinsic(call->getIntrinsicID(), arguments);
  }
  return declared_range(instruction);
}

// A select, or `x + select`, as in counting from the end and in Python's `%`: each case on its own.
Range Ranges::evaluate_choice(const llvm::Instruction& instruction) {
  const unsigned width = instruction.getType()->getIntegerBitWidth();
  const Range negative(llvm::APInt::getSignedMinValue(width), llvm::APInt::getZero(width));
  const Value* condition = nullptr;
  const Value* base = nullptr;
  std::array<const Value*, 2> arms{};
  const auto choice = m_Select(m_Value(condition), m_Value(arms[1]), m_Value(arms[0]));
  if (match(&instruction, choice)) {
    base = nullptr;
  } else if (match(&instruction,
                   m_c_Add(m_Value(base),
                           m_c_And(m_AShr(m_Deferred(base), m_SpecificInt(width - 1)), m_Value(arms[1]))))) {
    condition = nullptr;
    arms[0] = llvm::Constant::getNullValue(instruction.getType());
  } else if (!match(&instruction, m_c_Add(m_Value(base), choice))) {
    // A remainder is smaller than its divisor.
    const Value* divisor = nullptr;
    const bool is_positive =
        match(&instruction, m_c_Add(m_SRem(m_Value(), m_Value(divisor)), m_Deferred(divisor))) &&
        now(divisor).isAllPositive() && now(divisor).getActiveBits() < width - 1;
    return is_positive ? negative.inverse() : Range::getFull(width);
  }

  Range merged = Range::getEmpty(width);
  const llvm::SaveAndRestore nested(open_choices_, open_choices_ + 1);
  for (const bool holds : {false, true}) {
    const size_t known = undo_.size();
    condition != nullptr ? assume(condition, holds) : confine(base, holds ? negative : negative.inverse());
    const Value* arm = arms[holds ? 1 : 0];
    // Choices within choices would take time exponential in their depth.
    Range result = reevaluate(arm, open_choices_ == 1 ? 1 : 0);
    if (base != nullptr) {
      result = result.add(now(base));
      if (match(base, m_SRem(m_Value(), m_Specific(arm))) && now(arm).isAllPositive() &&
          now(base).isAllNegative())
        result = result.intersectWith(negative.inverse(), prefer);
    }
    undo_to(known);
    merged = merged.unionWith(result, prefer);
  }
  return merged;
}

void Ranges::assume_edge(const llvm::BasicBlock& from, const llvm::BasicBlock& to) {
  const auto* branch = llvm::dyn_cast<llvm::BranchInst>(from.getTerminator());
  if (branch != nullptr && branch->isConditional() && branch->getSuccessor(0) != branch->getSuccessor(1))
    assume(branch->getCondition(), branch->getSuccessor(0) == &to);
}

void Ranges::assume(const Value* condition, bool holds, int depth) {
  const Value* a = nullptr;
  const Value* b = nullptr;
  llvm::CmpPredicate given;
  if (depth > max_depth) return;
  if (holds ? match(condition, m_LogicalAnd(m_Value(a), m_Value(b)))
            : match(condition, m_LogicalOr(m_Value(a), m_Value(b)))) {
    assume(a, holds, depth + 1);
    assume(b, holds, depth + 1);
  } else if (match(condition, m_Not(m_Value(a)))) {
    assume(a, !holds, depth + 1);
  } else if (match(condition, m_ICmp(given, m_Value(a), m_Value(b))) && is_integer(a)) {
    const llvm::CmpInst::Predicate relation =
        holds ? given.dropSameSign() : llvm::CmpInst::getInversePredicate(given);
    confine(a, Range::makeAllowedICmpRegion(relation, now(b)));
    confine(b, Range::makeAllowedICmpRegion(llvm::CmpInst::getSwappedPredicate(relation), now(a)));
  }
}

void Ranges::confine(const Value* value, const Range& range, int depth) {
  const Range before = now(value);
  const Range after = before.intersectWith(range, prefer);
  if (llvm::isa<llvm::Constant>(value) || after == before) return;
  undo_.emplace_back(value, confined_.contains(value) ? std::optional(before) : std::nullopt);
  confined_.insert_or_assign(value, after);
  const Value* source = nullptr;
  const llvm::APInt* offset = nullptr;
  if (depth > 2) return;
  if (match(value, m_Add(m_Value(source), m_APInt(offset)))) {
    confine(source, after.subtract(*offset), depth + 1);
  } else if (match(value, m_ZExtOrSExt(m_Value(source)))) {
    confine(source, after.truncate(source->getType()->getIntegerBitWidth()), depth + 1);
  }
}

void Ranges::undo_to(size_t size) {
  for (; undo_.size() > size; undo_.pop_back()) {
    const auto& [value, before] = undo_.back();
    before ? void(confined_.insert_or_assign(value, *before)) : void(confined_.erase(value));
  }
}

}  // namespace kirc
