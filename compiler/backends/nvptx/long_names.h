#pragma once

#include <llvm/IR/Module.h>

#include <string>
#include <vector>

namespace kirc {

// LLVM names each parameter after its kernel, and Numba names a kernel after all its parameters' types. So
// the PTX would grow as the square of their number. A kernel with a long name goes through the backend under
// a short one, which its parameters keep.
class ShortKernelNames {
 public:
  explicit ShortKernelNames(llvm::Module& module);

  // Gives the kernels their names back, in the module and in its PTX.
  std::string restore(std::string ptx) const;

 private:
  std::vector<std::pair<llvm::Function*, std::string>> renamed_;
};

}  // namespace kirc
