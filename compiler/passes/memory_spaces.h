// What kirc knows of where pointers lead, and LLVM does not.
#pragma once

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace kirc {

// A kernel's pointers are to global memory. Saying so first tells them from shared and local arrays.
void cast_to_global_memory(llvm::Function& kernel);

// Numba's functions give their results through a pointer to the caller's stack. A generic store takes two
// more registers, which each call must save.
void cast_to_local_memory(llvm::Module& module);

// Neighbouring accesses merge only if they are known to be aligned. Numba aligns a shared array to its
// element, and code for the linker does not know where it will lie.
void align_shared_arrays(llvm::Module& module);

}  // namespace kirc
