// For the checker: follows what a shuffle read from a lane that took no part, to where it has an effect.
//
// Each value that can come from a shuffle gets a mark (program.h's Undefined) in a variable of its own. A
// result takes the marks of the operands that decided it. A marked value has an effect when it reaches global
// memory, an address, an atomic, another thread's vote or `print`, or decides whether one of those happens.
// A branch that only chooses among values passes its mark to them instead, as a select does.
#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "compiler/backends/host/backend.h"
#include "compiler/backends/host/short_circuits.h"
#include "compiler/backends/host/shuffle_reach.h"

namespace kirc::host {

using llvm::BasicBlock;
using llvm::Instruction;

// Adds the marks to one function.
class Backend::ShuffleGuard {
 public:
  ShuffleGuard(Backend& backend, const Reach& reach, llvm::Function& function)
      : backend_(backend), reach_(reach), function_(function), builder_(function.getContext()) {}

  void run() {
    const std::vector<Instruction*> instructions = instructions_of(function_);
    builder_.SetInsertPoint(backend_.thread_state(function_)->getNextNode());
    for (llvm::Argument& parameter : function_.args()) {
      if (reach_.values.contains(&parameter)) set_mark(&parameter, handed_over());
    }
    for (Instruction* instruction : instructions) {
      if (llvm::isa<llvm::PHINode>(instruction)) continue;
      builder_.SetInsertPoint(instruction);
      guard(*instruction);
    }
    // Each of these two goes to the top of a block, so the phis' marks come first there.
    for (const Join& join : joins_) guard_join(join);
    for (Instruction* instruction : instructions) {
      if (auto* phi = llvm::dyn_cast<llvm::PHINode>(instruction);
          phi != nullptr && reach_.values.contains(phi))
        guard_phi(*phi);
    }
    for (const auto& [at, mark] : uses_) {
      const SiteId site = backend_.add_site(*at, Operation::None);
      builder_.SetInsertPoint(at);
      builder_.SetInsertPoint(split_unlikely(builder_.CreateIsNotNull(mark), at, /*returns=*/true));
      backend_.call_hook(builder_, "use_undefined", builder_.getVoidTy(), {builder_.getInt32(site), mark});
    }
    llvm::DominatorTree tree(function_);
    llvm::PromoteMemToReg(all_variables_, tree);
  }

 private:
  struct Join {
    Instruction* branch;
    const Choice* choice;
    llvm::MapVector<Instruction*, llvm::AllocaInst*> short_way;  // the bits that each phi would have got
  };

  Value* defined() { return builder_.getInt64(0); }

  // A word that starts as 0.
  llvm::AllocaInst* new_variable() {
    Builder start(&function_.getEntryBlock(), function_.getEntryBlock().begin());
    llvm::AllocaInst* variable = all_variables_.emplace_back(start.CreateAlloca(start.getInt64Ty()));
    start.SetInsertPoint(backend_.thread_state(function_));
    start.CreateStore(defined(), variable);
    return variable;
  }

  llvm::AllocaInst* variable_for(Value* value) {
    llvm::AllocaInst*& variable = variables_[value];
    if (variable == nullptr) variable = new_variable();
    return variable;
  }

  // Null unless it is a number that fits a word.
  Value* bits_of(Value* value) {
    llvm::Type* type = value->getType();
    if ((!type->isIntegerTy() && !type->isFloatingPointTy()) || type->getScalarSizeInBits() > 64)
      return nullptr;
    return builder_.CreateZExt(
        builder_.CreateBitCast(builder_.CreateFreeze(value), builder_.getIntNTy(type->getScalarSizeInBits())),
        builder_.getInt64Ty());
  }

  // A choice between two equal values decides nothing.
  Value* unless_equal(Value* mark, Value* a_bits, Value* b_bits) {
    return builder_.CreateSelect(builder_.CreateICmpEQ(a_bits, b_bits), defined(), mark);
  }

  Value* load_variable(Value* value) {
    return builder_.CreateLoad(builder_.getInt64Ty(), variable_for(value));
  }
  Value* mark_of(Value* value) { return reach_.values.contains(value) ? load_variable(value) : defined(); }
  void set_mark(Value* value, Value* mark) { builder_.CreateStore(mark, variable_for(value)); }

  Value* either(Value* a, Value* b) {
    if (a == defined() || b == defined()) return a == defined() ? b : a;
    return builder_.CreateSelect(builder_.CreateIsNotNull(a), a, b);
  }

  Value* mark_of_any(auto values) {
    Value* mark = defined();
    for (Value* value : values) mark = either(mark, mark_of(value));
    return mark;
  }

  void use(Instruction& at, Value* mark) {
    if (mark != defined()) uses_.emplace_back(&at, mark);
  }

  Value* handed_over() {
    return backend_.load_state(builder_, builder_.getInt64Ty(), offsetof(ThreadState, undefined));
  }

  void hand_over(Value* mark) {
    Value* field = builder_.CreatePtrAdd(backend_.thread_state(function_),
                                         builder_.getInt64(offsetof(ThreadState, undefined)));
    builder_.CreateStore(mark, field)->setNoSanitizeMetadata();
  }

  Value* size_of(llvm::Type* type) {
    return builder_.getInt64(function_.getDataLayout().getTypeStoreSize(type));
  }

  Value* mark_in_memory(Value* pointer, Value* size) {
    if (!reach_.reaches_memory || !keeps_marks(pointer)) return defined();
    return backend_.call_hook(builder_, "load_undefined", builder_.getInt64Ty(), {pointer, size});
  }

  // Multiplying by a flag is a way to discard a value, and `and` and `or` are another.
  Value* mark_unless_absorbed(Instruction& operation, bool by_zero) {
    Value* mark = mark_of_any(llvm::make_range(operation.op_begin(), operation.op_begin() + 2));
    if (mark == defined() || operation.getType()->isVectorTy()) return mark;
    for (const unsigned at : {0, 1}) {
      Value* operand = operation.getOperand(at);
      llvm::Type* type = operand->getType();
      Value* absorbing = by_zero ? llvm::Constant::getNullValue(type) : llvm::Constant::getAllOnesValue(type);
      Value* absorbs = builder_.CreateCmp(
          type->isIntegerTy() ? llvm::CmpInst::ICMP_EQ : llvm::CmpInst::FCMP_OEQ, operand, absorbing);
      mark = builder_.CreateSelect(builder_.CreateAnd(absorbs, builder_.CreateIsNull(mark_of(operand))),
                                   defined(), mark);
    }
    return mark;
  }

  Value* mark_of_result(Instruction& operation) {
    if (auto* select = llvm::dyn_cast<llvm::SelectInst>(&operation);
        select != nullptr && !select->getCondition()->getType()->isVectorTy()) {
      Value* mark = mark_of(select->getCondition());
      if (Value* bits = mark != defined() ? bits_of(select->getTrueValue()) : nullptr)
        mark = unless_equal(mark, bits, bits_of(select->getFalseValue()));
      return either(mark, builder_.CreateSelect(select->getCondition(), mark_of(select->getTrueValue()),
                                                mark_of(select->getFalseValue())));
    }
    const llvm::StringRef name = callee_name(operation);
    if (name.starts_with("llvm.fma.") || name.starts_with("llvm.fmuladd."))
      return either(mark_unless_absorbed(operation, /*by_zero=*/true), mark_of(operation.getOperand(2)));
    const unsigned opcode = operation.getOpcode();
    if (llvm::is_contained({Instruction::Mul, Instruction::FMul, Instruction::And, Instruction::Or},
                           opcode) ||
        name.starts_with("llvm.smul.with.overflow."))
      return mark_unless_absorbed(operation, /*by_zero=*/opcode != Instruction::Or);
    return mark_of_any(operation.operands());
  }

  void guard_load(llvm::LoadInst& load) {
    Value* pointer = load.getPointerOperand();
    Value* mark = mark_of(pointer);
    // libdevice looks tables up by its argument.
    if (memory_at(pointer) != Memory::Constant && memory_at(pointer) != Memory::Local)
      use(load, std::exchange(mark, defined()));
    builder_.SetInsertPoint(load.getNextNode());
    if (reach_.values.contains(&load))
      set_mark(&load, either(mark, mark_in_memory(pointer, size_of(load.getType()))));
  }

  // The hooks come after the access, whose own guard has then seen to a wild size.
  void guard_store(Instruction& write, Value* to) {
    auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(&write);
    Value* mark = mark_of_any(
        llvm::make_filter_range(write.operands(), [&](const Value* operand) { return operand != to; }));
    if (memory_at(to) != Memory::Local) use(write, mark_of(to));
    if (!reach_.reaches_memory || (block == nullptr && !keeps_marks(to))) return use(write, mark);
    const SiteId site = backend_.add_site(write, Operation::None);
    builder_.SetInsertPoint(write.getNextNode());
    Value* size = block != nullptr ? builder_.CreateZExt(block->getLength(), builder_.getInt64Ty())
                                   : size_of(write.getOperand(0)->getType());
    if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&write))
      mark = either(mark, mark_in_memory(copy->getRawSource(), size));
    backend_.call_hook(builder_, "store_undefined", builder_.getVoidTy(),
                       {builder_.getInt32(site), to, size, mark});
  }

  // The variable that stands for the branch collects its marks until its paths have met again.
  void guard_branch(Instruction& branch, const std::optional<Choice>& choice) {
    Value* mark = mark_of(condition_of(branch));
    if (!choice) return use(branch, mark);
    set_mark(&branch, either(load_variable(&branch), mark));
    Join& join = joins_.emplace_back(Join{&branch, &*choice});
    if (!choice->can_try_both) return;
    // An undefined test may go either way. The long way shows whether it matters, as in `a > b and is_valid`.
    Value* long_way = builder_.getInt1(branch.getSuccessor(0) != choice->join);
    llvm::cast<llvm::BranchInst>(branch).setCondition(
        builder_.CreateSelect(builder_.CreateIsNotNull(mark), long_way, condition_of(branch)));
    for (Instruction* value : choice->values) {
      if (Value* bits =
              bits_of(llvm::cast<llvm::PHINode>(value)->getIncomingValueForBlock(branch.getParent())))
        builder_.CreateStore(bits, join.short_way[value] = new_variable());
    }
  }

  void guard_phi(llvm::PHINode& phi) {
    builder_.SetInsertPoint(&phi);
    llvm::PHINode* mark = builder_.CreatePHI(builder_.getInt64Ty(), phi.getNumIncomingValues());
    for (BasicBlock* from : phi.blocks()) {
      builder_.SetInsertPoint(from->getTerminator());
      const int known = mark->getBasicBlockIndex(from);
      mark->addIncoming(
          known >= 0 ? mark->getIncomingValue(known) : mark_of(phi.getIncomingValueForBlock(from)), from);
    }
    builder_.SetInsertPoint(phi.getParent()->getFirstInsertionPt());
    set_mark(&phi, mark);
  }

  void guard_join(const Join& join) {
    builder_.SetInsertPoint(join.choice->join->getFirstInsertionPt());
    Value* decided = load_variable(join.branch);
    set_mark(join.branch, defined());
    for (Instruction* value : join.choice->values) {
      Value* mark = decided;
      if (llvm::AllocaInst* other = join.short_way.lookup(value))
        mark = unless_equal(mark, bits_of(value), builder_.CreateLoad(builder_.getInt64Ty(), other));
      set_mark(value, either(mark, mark_of(value)));
    }
  }

  void guard_print(Instruction& print) {
    const auto* values = llvm::dyn_cast<llvm::AllocaInst>(llvm::getUnderlyingObject(print.getOperand(1)));
    if (values != nullptr)
      use(print, mark_in_memory(print.getOperand(1), size_of(values->getAllocatedType())));
  }

  void guard(Instruction& instruction) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) return guard_load(*load);
    if (Value* to = destination_of(instruction)) return guard_store(instruction, to);
    if (const auto* branch = reach_.branches.find(&instruction); branch != reach_.branches.end())
      return guard_branch(instruction, branch->second);
    if (llvm::isa<llvm::ReturnInst>(instruction)) {
      if (reach_.marked_results.contains(&function_)) hand_over(mark_of(instruction.getOperand(0)));
    } else if (is_shuffle(instruction)) {
      use(instruction, mark_of(instruction.getOperand(0)));
      hand_over(mark_of(instruction.getOperand(1)));
      builder_.SetInsertPoint(instruction.getNextNode());
      set_mark(&instruction, either(handed_over(), mark_of_any(llvm::drop_begin(instruction.operands(), 2))));
    } else if (llvm::Function* callee = defined_callee(instruction)) {
      hand_over(mark_of_any(instruction.operands()));
      builder_.SetInsertPoint(instruction.getNextNode());
      if (reach_.values.contains(&instruction))
        set_mark(&instruction, reach_.marked_results.contains(callee) ? handed_over() : defined());
    } else if (uses_its_operands(instruction)) {
      use(instruction, mark_of_any(instruction.operands()));
      if (callee_name(instruction) == "vprintf") guard_print(instruction);
    } else if (reach_.values.contains(&instruction)) {
      set_mark(&instruction, mark_of_result(instruction));
    }
  }

  Backend& backend_;
  const Reach& reach_;
  llvm::Function& function_;
  Builder builder_;
  llvm::DenseMap<Value*, llvm::AllocaInst*> variables_;
  std::vector<llvm::AllocaInst*> all_variables_;
  std::vector<std::pair<Instruction*, Value*>> uses_;
  std::vector<Join> joins_;
};

void Backend::guard_shuffles() {
  if (llvm::none_of(instructions_of(module_), [](const Instruction* one) { return is_shuffle(*one); }))
    return;
  for (llvm::Function& function : module_) join_short_circuits(function);
  const Reach reach(module_);
  for (llvm::Function& function : module_) {
    if (!function.isDeclaration()) ShuffleGuard(*this, reach, function).run();
  }
}

}  // namespace kirc::host
