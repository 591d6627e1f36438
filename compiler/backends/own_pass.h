#pragma once

#include <llvm/Pass.h>

namespace kirc {

// One of kirc's own passes, among those of a backend.
class OwnPass final : public llvm::FunctionPass {
 public:
  explicit OwnPass(bool (*change)(llvm::Function&), bool keeps_blocks = true)
      : FunctionPass(identity), change_(change), keeps_blocks_(keeps_blocks) {}

  bool runOnFunction(llvm::Function& function) override { return change_(function); }
  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    if (keeps_blocks_) usage.setPreservesCFG();
  }

 private:
  static inline char identity = 0;  // LLVM uses only its address
  bool (*change_)(llvm::Function&);
  bool keeps_blocks_;
};

}  // namespace kirc
