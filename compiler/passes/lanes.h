// Code that depends on the lanes of a warp running together.
//
// Much old code passes data between lanes through memory, with no syncwarp(). That is a race, and yet it
// works as long as each thread keeps its lane and its accesses keep their order.
#pragma once

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace kirc {

// The lanes of a warp make a matrix product together, but LLVM takes it for plain arithmetic.
void mark_warp_operations(llvm::Module& module);

// Keeps a load in its place among the stores where another lane is seen to store to its address.
bool keep_lane_order(llvm::Function& function);

}  // namespace kirc
