// A few of LLVM's passes take time that grows as the square of a function's length. They are left out for a
// function that is far longer than people write, where they would take most of the compile.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>

namespace kirc {

// `pass` is its name in either of LLVM's pass managers.
bool is_too_long_for(llvm::StringRef pass, const llvm::Function& function);

// While it lives, the code generator follows that rule for this module.
class LongFunctionGate final : public llvm::OptPassGate {
 public:
  explicit LongFunctionGate(const llvm::Module& module);
  LongFunctionGate(const LongFunctionGate&) = delete;
  ~LongFunctionGate() override;

  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef pass, llvm::StringRef description) const override;

 private:
  const llvm::Module& module_;
  llvm::OptPassGate& usual_;
};

}  // namespace kirc
