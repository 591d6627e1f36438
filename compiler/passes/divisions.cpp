// ptxas expands an IEEE division or square root to a short sequence and a branch to a subroutine for unusual
// operands. It schedules nothing across that branch, so a thread's loads and divisions wait for each other.
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

#include "compiler/passes/function_passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

namespace id = llvm::Intrinsic;
using llvm::Instruction;
using llvm::Value;

bool branches_in_ptxas(const Instruction& instruction) {
  if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction)) {
    constexpr auto exact = std::to_array<id::ID>(
        {id::sqrt, id::nvvm_sqrt_rn_f, id::nvvm_sqrt_rn_d, id::nvvm_div_rn_f, id::nvvm_div_rn_d});
    return llvm::is_contained(exact, call->getIntrinsicID());
  }
  return instruction.getOpcode() == Instruction::FDiv;
}

bool is_constant_load(const Instruction& instruction) {
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
  const auto* array =
      load != nullptr ? llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObject(load->getPointerOperand()))
                      : nullptr;
  return array != nullptr && load->isSimple() && array->hasNoAliasAttr() && array->onlyReadsMemory();
}

bool is_arithmetic(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  return !instruction.mayReadOrWriteMemory() && !instruction.mayHaveSideEffects() &&
         !instruction.isTerminator() && !llvm::isa<llvm::PHINode, llvm::AllocaInst>(instruction) &&
         (call == nullptr || !call->isConvergent());
}

// What has to go with `instruction` when it moves above all of `passed`, operands first.
bool collect_operands(Instruction& instruction, const llvm::DenseSet<Instruction*>& passed,
                      llvm::SmallVectorImpl<Instruction*>& moving, int depth) {
  constexpr int max_depth = 12;
  for (Value* operand : instruction.operands()) {
    auto* needed = llvm::dyn_cast<Instruction>(operand);
    if (!passed.contains(needed) || llvm::is_contained(moving, needed)) continue;
    if (depth == max_depth || !is_arithmetic(*needed) || branches_in_ptxas(*needed) ||
        !collect_operands(*needed, passed, moving, depth + 1))
      return false;
  }
  moving.push_back(&instruction);
  return true;
}

bool load_early_in(llvm::BasicBlock& block, int most_registers) {
  Instruction* top = nullptr;
  llvm::DenseSet<Instruction*> passed;
  int64_t registers = 0;
  bool changed = false;
  for (Instruction& instruction : llvm::make_early_inc_range(block)) {
    if (registers >= most_registers || !llvm::isGuaranteedToTransferExecutionToSuccessor(&instruction))
      top = nullptr, registers = 0;
    if (top == nullptr && !branches_in_ptxas(instruction)) continue;
    if (top == nullptr) top = &instruction, passed.clear();
    llvm::SmallVector<Instruction*> moving;
    if (!is_constant_load(instruction) || !collect_operands(instruction, passed, moving, 0)) {
      passed.insert(&instruction);
      continue;
    }
    for (Instruction* moved : moving) {
      moved->moveBefore(top->getIterator());
      passed.erase(moved);
    }
    registers +=
        llvm::divideCeil(block.getDataLayout().getTypeStoreSize(instruction.getType()).getFixedValue(), 4);
    changed = true;
  }
  return changed;
}

// Newton's step on the hardware's estimate, then one correction by the exact remainder. That rounds correctly
// while nothing on the way can overflow or become subnormal.
class QuickForms {
 public:
  explicit QuickForms(llvm::LLVMContext& context) : builder_(context), are_usual(builder_.getTrue()) {}

  Value* replace(Instruction& operation) {
    builder_.SetInsertPoint(&operation);
    Value* a = operation.getOperand(0);
    if (llvm::isa<llvm::IntrinsicInst>(operation) && llvm::cast<llvm::CallInst>(operation).arg_size() == 1) {
      require_between(a, 0x1p-100F, 0x1p126F);
      Value* estimate = builder_.CreateIntrinsic(a->getType(), id::nvvm_rsqrt_approx_ftz_f, {a});
      Value* root = builder_.CreateFMul(a, estimate);
      Value* half = builder_.CreateFMul(estimate, number(0.5F));
      return builder_.CreateFMA(remainder(a, root, root), half, root);
    }
    Value* b = operation.getOperand(1);
    for (Value* operand : {a, b})
      require_between(builder_.CreateUnaryIntrinsic(id::fabs, operand), 0x1p-60F, 0x1p60F);
    Value* estimate = builder_.CreateIntrinsic(a->getType(), id::nvvm_rcp_approx_ftz_f, {b});
    Value* inverse = builder_.CreateFMA(estimate, remainder(number(1), b, estimate), estimate);
    Value* quotient = builder_.CreateFMul(a, inverse);
    return builder_.CreateFMA(inverse, remainder(a, b, quotient), quotient);
  }

 private:
  Value* number(float value) { return llvm::ConstantFP::get(builder_.getFloatTy(), value); }
  Value* remainder(Value* whole, Value* a, Value* b) {
    return builder_.CreateFMA(builder_.CreateFNeg(a), b, whole);
  }
  void require_between(Value* value, float least, float most) {
    are_usual = builder_.CreateLogicalAnd(are_usual, builder_.CreateFCmpOGE(value, number(least)));
    are_usual = builder_.CreateLogicalAnd(are_usual, builder_.CreateFCmpOLE(value, number(most)));
  }

  llvm::IRBuilder<> builder_;

 public:
  Value* are_usual;
};

bool can_be_batched(const Instruction& instruction) {
  return branches_in_ptxas(instruction) && instruction.getType()->isFloatTy();
}

// Arithmetic that depends on a block's divisions, and the stores between, which can wait.
struct Batch {
  llvm::SetVector<Instruction*> dependent;
  llvm::SmallVector<Instruction*> stores;
  Instruction* last = nullptr;
  int divisions = 0;
};

// The batch is computed in the quick way. If any operand was unusual, it is computed again as it was written.
void speculate(const Batch& batch) {
  Instruction* end = batch.last->getNextNode();
  llvm::SmallVector<Instruction*> copies;
  llvm::ValueToValueMapTy exact;
  for (Instruction* instruction : batch.dependent) {
    exact[instruction] = copies.emplace_back(instruction->clone());
    llvm::RemapInstruction(copies.back(), exact,
                           llvm::RF_IgnoreMissingLocals | llvm::RF_NoModuleLevelChanges);
  }
  llvm::SmallVector<llvm::SmallVector<llvm::Use*>> later_uses;
  for (Instruction* instruction : batch.dependent) {
    llvm::SmallVector<llvm::Use*>& uses = later_uses.emplace_back();
    for (llvm::Use& use : instruction->uses()) {
      if (!batch.dependent.contains(llvm::cast<Instruction>(use.getUser()))) uses.push_back(&use);
    }
  }
  QuickForms forms(end->getContext());
  llvm::SmallVector<Value*> quick;
  for (Instruction* instruction : batch.dependent) {
    quick.push_back(can_be_batched(*instruction) ? forms.replace(*instruction) : instruction);
    if (quick.back() != instruction) replace_instruction(instruction, quick.back());
  }
  llvm::BasicBlock* usual = end->getParent();
  Instruction* again = llvm::SplitBlockAndInsertIfElse(
      forms.are_usual, end, false, llvm::MDBuilder(end->getContext()).createLikelyBranchWeights());
  for (Instruction* store : batch.stores) store->moveBefore(end->getIterator());
  for (const auto& [copy, value, uses] : llvm::zip_equal(copies, quick, later_uses)) {
    copy->insertBefore(again->getIterator());
    if (uses.empty()) continue;
    llvm::PHINode* either = llvm::PHINode::Create(value->getType(), 2, "", end->getParent()->begin());
    either->addIncoming(value, usual);
    either->addIncoming(copy, again->getParent());
    for (llvm::Use* use : uses) use->set(either);
  }
}

std::vector<Batch> batches_in(llvm::BasicBlock& block) {
  constexpr int most_divisions = 32;
  std::vector<Batch> batches;
  Batch open;
  size_t dependent = 0;  // how much of `open` lies before its last division
  size_t stores = 0;
  const auto close = [&] {
    while (open.dependent.size() > dependent) open.dependent.pop_back();
    open.stores.truncate(stores);
    if (open.divisions > 1) batches.push_back(std::move(open));
    open = {};
    dependent = stores = 0;
  };
  for (Instruction& instruction : block) {
    const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
    const bool depends = llvm::any_of(instruction.operands(), [&](Value* operand) {
      return open.dependent.contains(llvm::dyn_cast<Instruction>(operand));
    });
    if (can_be_batched(instruction)) {
      open.dependent.insert(open.last = &instruction);
      std::tie(dependent, stores) = std::pair(open.dependent.size(), open.stores.size());
      if (++open.divisions == most_divisions) close();
    } else if (open.divisions == 0) {
      continue;
    } else if (store != nullptr && store->isSimple()) {
      open.stores.push_back(&instruction);
    } else if (!depends) {
      if (!is_arithmetic(instruction) && !is_constant_load(instruction)) close();
    } else if (is_arithmetic(instruction) && llvm::isSafeToSpeculativelyExecute(&instruction)) {
      open.dependent.insert(&instruction);
    } else {
      close();
    }
  }
  return batches;
}

}  // namespace

bool load_early(llvm::Function& function, const PassContext& context) {
  bool changed = false;
  for (llvm::BasicBlock& block : function)
    changed |= load_early_in(block, std::max(context.tuning.inner_loop / 12, 16));
  return changed;
}

bool batch_divisions(llvm::Function& function, const PassContext& /*context*/) {
  std::vector<Batch> batches;
  for (llvm::BasicBlock& block : function) llvm::append_range(batches, batches_in(block));
  for (const Batch& batch : batches) speculate(batch);
  return !batches.empty();
}

}  // namespace kirc
