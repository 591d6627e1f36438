// The metadata of a module in libNVVM's dialect: kernel annotations, line information and loop hints.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringRef.h>

#include <string>
#include <vector>

namespace llvm {
class Function;
class MDNode;
}  // namespace llvm

namespace kirc {

// In double quotes, with LLVM's escapes.
std::string nvvm_string(llvm::StringRef text);

class NvvmMetadata {
 public:
  // `reference` is the kernel with its type, as an operand.
  void annotate_kernel(const llvm::Function& kernel, const std::string& reference);
  // "!7", for a debug location, a scope or a loop's hints.
  std::string name_of(const llvm::MDNode* node);
  std::string text() const;

 private:
  std::string body_of(const llvm::MDNode* node);
  std::string add(std::string body);

  std::vector<std::string> bodies_;
  llvm::DenseMap<const llvm::MDNode*, size_t> numbers_;
  std::vector<std::string> annotations_;
  std::string compile_unit_;
};

}  // namespace kirc
