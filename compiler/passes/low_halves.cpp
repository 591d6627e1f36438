#include "compiler/passes/low_halves.h"

#include <llvm/IR/PatternMatch.h>

#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

using llvm::Instruction;
using llvm::Value;

constexpr int max_depth = 512;  // of the recursion

// Unlike the usual test, it sees that a loop's counter which only feeds itself is dead.
llvm::DenseSet<Instruction*> live_instructions(llvm::Function& function) {
  llvm::DenseSet<Instruction*> live;
  std::vector<Instruction*> work;
  for (Instruction& instruction : llvm::instructions(function)) {
    if ((instruction.isTerminator() || instruction.mayHaveSideEffects()) && live.insert(&instruction).second)
      work.push_back(&instruction);
  }
  while (!work.empty()) {
    Instruction* user = work.back();
    work.pop_back();
    for (Value* operand : user->operands()) {
      if (auto* needed = llvm::dyn_cast<Instruction>(operand);
          needed != nullptr && live.insert(needed).second)
        work.push_back(needed);
    }
  }
  return live;
}

}  // namespace

void insert_after(llvm::IRBuilderBase& builder, Value* value) {
  if (auto* argument = llvm::dyn_cast<llvm::Argument>(value)) {
    builder.SetInsertPoint(argument->getParent()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  } else if (auto* instruction = llvm::dyn_cast<Instruction>(value)) {
    builder.SetInsertPoint(llvm::isa<llvm::PHINode>(instruction)
                               ? instruction->getParent()->getFirstInsertionPt()
                               : std::next(instruction->getIterator()));
    builder.SetCurrentDebugLocation(instruction->getDebugLoc());
  }
}

Value* LowHalves::of(Value* value) {
  if (value->getType()->isIntegerTy(32)) return value;
  if (Value* known = made_.lookup(value)) return known;
  ++depth_;
  Value* low = make(value);
  made_[value] = low;
  // A phi's operands come last, since they may lead back to it.
  while (depth_ == 1 && !unfilled_.empty()) {
    llvm::PHINode* wide = unfilled_.back();
    unfilled_.pop_back();
    for (const llvm::Use& incoming : wide->incoming_values())
      llvm::cast<llvm::PHINode>(twins_[wide])
          ->addIncoming(of(incoming.get()), wide->getIncomingBlock(incoming));
  }
  --depth_;
  return low;
}

Value* LowHalves::make(Value* value) {
  using namespace llvm::PatternMatch;
  llvm::IRBuilder<> builder(value->getContext());
  llvm::Type* narrow = builder.getInt32Ty();
  if (auto* constant = llvm::dyn_cast<llvm::Constant>(value)) {
    return constant->getType()->getIntegerBitWidth() > 32 ? llvm::ConstantExpr::getTrunc(constant, narrow)
                                                          : builder.CreateSExt(constant, narrow);
  }
  auto* wide = llvm::dyn_cast<Instruction>(value);
  Instruction* twin = nullptr;
  if (wide != nullptr && wide->getType()->isIntegerTy(64) && depth_ < max_depth) {
    Value* source = nullptr;
    if (match(wide, m_ZExtOrSExt(m_Value(source))) && source->getType()->getIntegerBitWidth() <= 32) {
      insert_after(builder, wide);
      return builder.CreateIntCast(source, narrow, llvm::isa<llvm::SExtInst>(wide));
    }
    if (auto* phi = llvm::dyn_cast<llvm::PHINode>(wide)) {
      twin = llvm::PHINode::Create(narrow, phi->getNumIncomingValues());
      unfilled_.push_back(phi);
    } else if (llvm::isa<llvm::SelectInst>(wide)) {
      Value* if_true = of(wide->getOperand(1));
      twin = llvm::SelectInst::Create(wide->getOperand(0), if_true, of(wide->getOperand(2)));
    } else if (wide->isBitwiseLogicOp() ||
               llvm::is_contained({Instruction::Add, Instruction::Sub, Instruction::Mul},
                                  wide->getOpcode()) ||
               match(wide,
                     m_Shl(m_Value(), m_SpecificInt_ICMP(llvm::CmpInst::ICMP_ULT, llvm::APInt(64, 32))))) {
      Value* left = of(wide->getOperand(0));
      twin = llvm::BinaryOperator::Create(llvm::cast<llvm::BinaryOperator>(wide)->getOpcode(), left,
                                          of(wide->getOperand(1)));
      if (llvm::isa<llvm::PossiblyDisjointInst>(wide)) twin->copyIRFlags(wide);
    }
  }
  if (twin == nullptr) {
    insert_after(builder, value);
    return builder.CreateSExtOrTrunc(value, narrow);
  }
  twin->insertBefore(wide->getIterator());
  twin->setDebugLoc(wide->getDebugLoc());
  return twins_[wide] = twin;
}

void LowHalves::tidy(llvm::Function& function) {
  llvm::DenseSet<Instruction*> live = live_instructions(function);
  bool has_given_way = false;
  llvm::IRBuilder<> builder(function.getContext());
  for (const auto& [wide, twin] : twins_) {
    if (!live.contains(wide) || !live.contains(twin)) continue;
    insert_after(builder, wide);
    twin->replaceAllUsesWith(builder.CreateTrunc(wide, twin->getType()));
    has_given_way = true;
  }
  if (has_given_way) live = live_instructions(function);
  std::vector<Instruction*> dead = instructions_of(function);
  std::erase_if(dead, [&](Instruction* instruction) { return live.contains(instruction); });
  for (Instruction* instruction : dead) instruction->dropAllReferences();
  for (Instruction* instruction : dead) instruction->eraseFromParent();
  made_.clear();
  twins_.clear();
}

}  // namespace kirc
