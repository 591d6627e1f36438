// Code that depends on the lanes of a warp running together.
//
// Much old code passes data between lanes through memory, with no syncwarp(). That is a race, and yet it
// works as long as each thread keeps its lane and its accesses keep their order.
#pragma once

#include "kirc/types.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace kirc {

// The lanes of a warp make a matrix product together, but LLVM takes it for plain arithmetic.
void mark_warp_operations(llvm::Module& module);

// Keeps a load in its place among the stores where another lane is seen to store to its address.
bool keep_lane_order(llvm::Function& function);

// False only if it is proved that, between two barriers, no thread of such a block reads what another writes.
// Its barriers must all be the block's.
bool threads_may_exchange_data(llvm::Function& kernel, const Dim3& block);

}  // namespace kirc
