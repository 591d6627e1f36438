// What is best chosen after the optimiser, for a GPU.
#pragma once

namespace llvm {
class Module;
}

namespace kirc {

// LLVM clears 128 bytes or more in a loop over single bytes.
void clear_in_words(llvm::Module& module);

// `cvt` saturates by itself. Only for a NaN does it differ, and Numba's arithmetic wants what it gives.
void convert_in_one_step(llvm::Module& module);

// Merging neighbouring accesses takes time that grows as the square of their number in a block. The backend
// joins the pieces again afterwards.
void split_many_accesses(llvm::Module& module);

}  // namespace kirc
