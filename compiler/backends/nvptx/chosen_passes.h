#pragma once

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>

namespace kirc {

// Takes the passes that LLVM's backend asks for, but for those that would not pay on this module. Leaving one
// out here also saves the analyses that it needs. It adds the passes that steer round LLVM's faults.
class ChosenPasses : public llvm::legacy::PassManager {
 public:
  explicit ChosenPasses(const llvm::Module& module);
  void add(llvm::Pass* pass) override;

 private:
  const llvm::Module& module_;
  llvm::SmallVector<llvm::StringRef, 48> left_out_;
};

}  // namespace kirc
