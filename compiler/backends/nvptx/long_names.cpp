#include "compiler/backends/nvptx/long_names.h"

#include "compiler/support/text.h"

namespace kirc {

ShortKernelNames::ShortKernelNames(llvm::Module& module) {
  constexpr size_t longest_name = 1024;
  for (llvm::Function& kernel : module) {
    if (kernel.getCallingConv() != llvm::CallingConv::PTX_Kernel || kernel.isDeclaration() ||
        kernel.hasLocalLinkage() || kernel.getName().size() <= longest_name)
      continue;
    renamed_.emplace_back(&kernel, kernel.getName());
    kernel.setName(cat("__kirc_kernel_", renamed_.size(), '$'));
  }
}

std::string ShortKernelNames::restore(std::string ptx) const {
  for (const auto& [kernel, name] : renamed_) {
    const llvm::StringRef stand_in = kernel->getName();
    for (size_t at = 0; (at = ptx.find(stand_in, at)) != std::string::npos; at += stand_in.size()) {
      if (ptx[at + stand_in.size()] != '_') ptx.replace(at, stand_in.size(), name);
    }
    kernel->setName(name);
  }
  return ptx;
}

}  // namespace kirc
