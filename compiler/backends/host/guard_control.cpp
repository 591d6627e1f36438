// Whatever a kernel computes, its native code must not trap, run on for ever or overflow its stack.
#include <llvm/Analysis/CFG.h>

#include "compiler/backends/host/backend.h"
#include "compiler/support/text.h"

namespace kirc::host {

// It runs before inlining, so the hook finds the thread by itself.
void Backend::check_overflow(llvm::BinaryOperator& operation) {
  namespace id = llvm::Intrinsic;
  const llvm::Instruction::BinaryOps opcode = operation.getOpcode();
  const bool is_add = opcode == llvm::Instruction::Add;
  const bool is_multiply = opcode == llvm::Instruction::Mul;
  if ((!is_add && !is_multiply && opcode != llvm::Instruction::Sub) || !operation.hasNoSignedWrap()) return;
  const SiteId site = add_site(operation, is_add        ? Operation::Add
                                          : is_multiply ? Operation::Multiply
                                                        : Operation::Subtract);
  program_->sites[site].bits = operation.getType()->getIntegerBitWidth();

  Builder builder(&operation);
  Value* left = operation.getOperand(0);
  Value* right = operation.getOperand(1);
  Value* outcome = builder.CreateBinaryIntrinsic(is_add        ? id::sadd_with_overflow
                                                 : is_multiply ? id::smul_with_overflow
                                                               : id::ssub_with_overflow,
                                                 left, right);
  Value* wrapped = builder.CreateExtractValue(outcome, 0);
  builder.SetInsertPoint(
      split_unlikely(builder.CreateExtractValue(outcome, 1), &operation, /*returns=*/true));
  call_named(builder, cat(hook_prefix, "overflow"), builder.getVoidTy(),
             {builder.getInt32(site), builder.CreateSExt(left, builder.getInt64Ty()),
              builder.CreateSExt(right, builder.getInt64Ty())});
  replace_instruction(&operation, wrapped);
}

void Backend::abandon_if(Value* condition, llvm::Instruction* at, Operation why) {
  const SiteId site = add_site(*at, why);
  Builder builder(split_unlikely(condition, at, /*returns=*/false));
  call_hook(builder, "abandon", builder.getVoidTy(), {builder.getInt32(site)});
}

void Backend::guard_control(llvm::Function& function) {
  for (llvm::Instruction* instruction : instructions_of(function)) {
    Builder builder(instruction);
    const auto* before = llvm::dyn_cast_or_null<llvm::CallInst>(instruction->getPrevNode());
    if (llvm::isa<llvm::UnreachableInst>(instruction) &&
        (before == nullptr || !before->getCalledOperand()->getName().starts_with(hook_prefix))) {
      call_hook(builder, "abandon", builder.getVoidTy(),
                {builder.getInt32(add_site(*instruction, Operation::Unreachable))});
    }
    // After a signed overflow the optimiser's reasons for trusting a divisor no longer hold, and x86 traps.
    if (instruction->isIntDivRem() && !llvm::isa<llvm::Constant>(instruction->getOperand(1))) {
      Value* divisor = builder.CreateFreeze(instruction->getOperand(1));
      llvm::Type* type = divisor->getType();
      Value* traps = builder.CreateIsNull(divisor);
      if (instruction->getOpcode() == llvm::Instruction::SDiv ||
          instruction->getOpcode() == llvm::Instruction::SRem) {
        Value* is_least = builder.CreateICmpEQ(
            instruction->getOperand(0),
            llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(type->getScalarSizeInBits())));
        traps = builder.CreateOr(
            traps, builder.CreateAnd(is_least,
                                     builder.CreateICmpEQ(divisor, llvm::Constant::getAllOnesValue(type))));
      }
      instruction->setOperand(1, builder.CreateSelect(traps, llvm::ConstantInt::get(type, 1), divisor));
    }
  }

  llvm::SmallVector<std::pair<const llvm::BasicBlock*, const llvm::BasicBlock*>> back_edges;
  llvm::FindFunctionBackedges(function, back_edges);
  llvm::SmallVector<llvm::Instruction*> polls;
  for (llvm::BasicBlock& block : function) {
    if (llvm::is_contained(llvm::make_second_range(back_edges), &block))
      polls.push_back(&*block.getFirstInsertionPt());
  }
  if (!function.use_empty()) {  // it is called, so it may recur
    program_->has_calls = true;
    llvm::Instruction* start = function.getEntryBlock().getTerminator();
    for (llvm::Instruction* next = thread_state(function)->getNextNode(); next != start;
         next = next->getNextNode()) {
      const auto* call = llvm::dyn_cast<llvm::CallInst>(next);
      if (call == nullptr || call->getCalledFunction()->isDeclaration()) continue;
      start = next;
      break;
    }
    Builder builder(start);
    Value* stack = builder.CreatePtrToInt(builder.CreateStackSave(), builder.getInt64Ty());
    Value* limit = load_state(builder, builder.getInt64Ty(), offsetof(ThreadState, stack_limit));
    abandon_if(builder.CreateICmpULT(stack, limit), start, Operation::StackOverflow);
    polls.push_back(start);
  }
  if (polls.empty()) return;
  Builder builder(thread_state(function)->getNextNode());
  Value* flag = load_state(builder, builder.getPtrTy(), offsetof(ThreadState, stop));
  for (llvm::Instruction* at : polls) {
    builder.SetInsertPoint(at);
    abandon_if(builder.CreateIsNotNull(builder.CreateLoad(builder.getInt8Ty(), flag, /*isVolatile=*/true)),
               at, Operation::Stop);
  }
}

}  // namespace kirc::host
