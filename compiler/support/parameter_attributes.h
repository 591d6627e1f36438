#pragma once

#include <llvm/IR/Function.h>

#include <vector>

namespace kirc {

// Collects attributes for a function's parameters, and adds them when it goes out of scope. LLVM's own
// addAttr copies the attributes of all the parameters each time.
class ParameterAttributes {
 public:
  explicit ParameterAttributes(llvm::Function& function) : function_(function) {
    while (added_.size() < function.arg_size()) added_.emplace_back(function.getContext());
  }
  ParameterAttributes(const ParameterAttributes&) = delete;
  ~ParameterAttributes();

  llvm::AttrBuilder& of(const llvm::Argument& parameter) { return added_[parameter.getArgNo()]; }

 private:
  llvm::Function& function_;
  std::vector<llvm::AttrBuilder> added_;
};

}  // namespace kirc
