// Ways around wrong code from two passes of LLVM 22's NVPTX backend that reason about addresses. Each says
// whether it changed anything. tests/compiler/address_faults_test.cpp has a case of each fault.
#pragma once

namespace llvm {
class Function;
}

namespace kirc {

// separate-const-offset-from-gep takes the `c` out of `ext(trunc(x + c))` and of `sext(x + c)`, though the
// narrow sum may wrap. Fences keep it from looking there, and are removed after it.
bool fence_wrapping_indices(llvm::Function& function);
bool remove_index_fences(llvm::Function& function);

// When two addresses end in an extended index, load-store-vectorizer compares the narrow indices, and minds
// neither the strides nor wrapping. With these hidden, it merges only what scalar evolution proves adjacent.
bool hide_extended_indices(llvm::Function& function);

}  // namespace kirc
