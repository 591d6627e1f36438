// What is best chosen after the optimiser.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "compiler/passes/passes.h"
#include "compiler/support/ir_helpers.h"

namespace kirc {
namespace {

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
  for (llvm::MemSetInst* fill : instructions_of<llvm::MemSetInst>(*unit.module)) clear_in_words(*fill);
  hide_approximated_constants(*unit.module);
}

}  // namespace kirc
