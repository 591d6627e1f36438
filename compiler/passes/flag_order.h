#pragma once

namespace llvm {
class Module;
}

namespace kirc {

// LLVM moves plain accesses across a relaxed read. This keeps them on their side of one that may read a flag,
// with a fence that only the compiler sees.
void keep_accesses_behind_flags(llvm::Module& module);

}  // namespace kirc
