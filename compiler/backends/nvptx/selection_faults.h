// Ways around wrong code from LLVM 22's instruction selection for NVPTX.
// tests/files/ptx/selection_faults.ll has a case of each fault.
#pragma once

namespace llvm {
class Function;
}

namespace kirc {

// It runs after the backend's last pass over the IR, since those passes could bring a faulty form back. It
// says whether it changed anything.
bool avoid_selection_faults(llvm::Function& function);

}  // namespace kirc
