// The low 32 bits of a sum, product or choice depend only on the low 32 bits of its operands, whatever their
// size. This computes such values a second time, in 32 bits.
#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/IRBuilder.h>

namespace kirc {

// Where code can go that needs only `value`.
void insert_after(llvm::IRBuilderBase& builder, llvm::Value* value);

class LowHalves {
 public:
  // An i32 that is defined wherever `value` is. A narrower `value` is extended with its sign.
  llvm::Value* of(llvm::Value* value);

  // The i64 instructions that were computed again, each with its twin.
  const llvm::MapVector<llvm::Instruction*, llvm::Instruction*>& twins() const { return twins_; }

  // Removes what is now dead. A twin whose original is still needed gives way to a truncation of that.
  void tidy(llvm::Function& function);

 private:
  llvm::Value* make(llvm::Value* value);

  llvm::DenseMap<llvm::Value*, llvm::Value*> made_;
  llvm::MapVector<llvm::Instruction*, llvm::Instruction*> twins_;
  std::vector<llvm::PHINode*> unfilled_;
  int depth_ = 0;
};

}  // namespace kirc
