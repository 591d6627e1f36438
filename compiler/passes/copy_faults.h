// Ways around wrong code from nvptx-lower-aggr-copies, the pass of LLVM 22's NVPTX backend that turns large
// copies into loops. tests/random/copies_test.cpp meets each fault.
#pragma once

namespace llvm {
class Function;
class StoreInst;
}  // namespace llvm

namespace kirc {

// The pass takes a large value that is loaded and then stored for a copy at the place of the store, between
// ranges that do not overlap. And it drops a memmove from one address space to another. This leaves it only
// the copies that it gets right, and says whether it changed anything.
bool protect_large_copies(llvm::Function& function);

// The part for one store. If its value is large, and is loaded for it alone, both become copies.
bool copy_instead_of_storing(llvm::StoreInst& store);

}  // namespace kirc
