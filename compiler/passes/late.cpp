// What is best chosen after the optimiser, which can do more with a plain division or memset.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "compiler/passes/passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

void approximate_division(llvm::Instruction& division, bool flushes) {
  namespace id = llvm::Intrinsic;
  const auto* dividend = llvm::dyn_cast<llvm::ConstantFP>(division.getOperand(0));
  if (dividend != nullptr && dividend->isExactlyValue(1))
    return division.setHasApproxFunc(true);  // rcp.approx
  llvm::IRBuilder<> builder(&division);
  replace_instruction(&division, builder.CreateIntrinsic(division.getType(),
                                                         flushes ? id::nvvm_div_full_ftz : id::nvvm_div_full,
                                                         {division.getOperand(0), division.getOperand(1)}));
}

// LLVM clears 128 bytes or more in a loop over single bytes.
void clear_in_words(llvm::MemSetInst& fill) {
  constexpr uint64_t widest = 16;
  constexpr uint64_t most_unrolled = 64;
  const auto* length = llvm::dyn_cast<llvm::ConstantInt>(fill.getLength());
  const auto* byte = llvm::dyn_cast<llvm::Constant>(fill.getValue());
  if (length == nullptr || byte == nullptr || !byte->isNullValue() || fill.isVolatile()) return;
  const llvm::Align step = llvm::commonAlignment(
      std::min(fill.getDestAlign().valueOrOne(), llvm::Align(widest)), length->getZExtValue());
  const uint64_t count = length->getZExtValue() / step.value();
  llvm::IRBuilder<> builder(&fill);
  llvm::Type* word = builder.getIntNTy(8 * step.value());
  if (step.value() == widest) word = llvm::FixedVectorType::get(builder.getInt32Ty(), 4);
  const auto clear = [&](llvm::Value* index) {
    builder.CreateAlignedStore(llvm::Constant::getNullValue(word),
                               builder.CreateGEP(word, fill.getDest(), index), step);
  };
  if (count <= most_unrolled) {
    for (uint64_t index = 0; index < count; ++index) clear(builder.getInt64(index));
  } else {
    const auto [body, index] =
        llvm::SplitBlockAndInsertSimpleForLoop(builder.getInt64(count), fill.getIterator());
    builder.SetInsertPoint(body);
    clear(index);
  }
  fill.eraseFromParent();
}

}  // namespace

void choose_instructions(Unit& unit) {
  const CompileOptions& options = unit.options;
  // An array's alignment is not seen through a generic pointer, and neighbouring loads merge only if aligned.
  if (unit.is_imported && options.opt_level > 0)
    run_passes(*unit.module, *unit.machine, "function(infer-address-spaces,infer-alignment)");
  for (llvm::Instruction* instruction : instructions_of(*unit.module)) {
    if (auto* fill = llvm::dyn_cast<llvm::MemSetInst>(instruction)) {
      clear_in_words(*fill);
    } else if (const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(instruction)) {
      // To libNVVM, llvm.sqrt is exact under any option.
      if (options.approximate_sqrt && !unit.is_imported && call->getIntrinsicID() == llvm::Intrinsic::sqrt &&
          call->getType()->isFloatTy())
        instruction->setHasApproxFunc(true);
    } else if (options.approximate_division && instruction->getOpcode() == llvm::Instruction::FDiv &&
               instruction->getType()->isFloatTy() && !instruction->hasApproxFunc()) {
      approximate_division(*instruction, options.fastmath || options.flush_subnormals);
    }
  }
}

}  // namespace kirc
