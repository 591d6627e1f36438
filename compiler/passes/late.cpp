// What is best chosen after the optimiser.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "compiler/passes/passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

bool is_approximate(const llvm::CallInst& call) {
  if (const auto* ptx = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand()))
    return ptx->getAsmString().contains(".approx");
  const llvm::StringRef name = call.getCalledOperand()->getName();
  return name.starts_with("llvm.nvvm.") && (name.contains(".approx") || name.contains(".div.full"));
}

// ptxas would work out an approximate operation on a constant, and round it unlike the hardware. Then a variant
// in which the operand became constant would differ from one in which it did not.
void hide_constants(llvm::CallInst& call) {
  if (!llvm::isa<llvm::ConstantFP>(call.getArgOperand(call.arg_size() - 1))) return;  // a dividend is only scaled
  llvm::Use& operand = call.getArgOperandUse(call.arg_size() - 1);
  llvm::IRBuilder<> builder(&call);
  llvm::Type* bits = builder.getIntNTy(operand->getType()->getPrimitiveSizeInBits());
  llvm::Value* bytes = builder.CreateIntrinsic(builder.getInt32Ty(), llvm::Intrinsic::nvvm_read_ptx_sreg_dynamic_smem_size, {});
  llvm::Value* zero = builder.CreateZExtOrTrunc(builder.CreateLShr(bytes, 31), bits);
  operand.set(builder.CreateBitCast(builder.CreateXor(zero, builder.CreateBitCast(operand.get(), bits)), operand->getType()));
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
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(*unit.module)) {
    if (auto* fill = llvm::dyn_cast<llvm::MemSetInst>(call)) {
      clear_in_words(*fill);
    } else if (call->arg_size() > 0 && is_approximate(*call)) {
      hide_constants(*call);
    }
  }
}

}  // namespace kirc
