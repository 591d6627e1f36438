// What differs between threads whose indices differ only along some axes: values, and the regions of the
// kernel in which those threads may take different paths.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/IR/Intrinsics.h>

#include <optional>
#include <vector>

namespace llvm {
class BasicBlock;
class Instruction;
class Value;
}  // namespace llvm

namespace kirc {

// Control enters `blocks` only by the branch at the end of `head`, and leaves only for `exit`.
struct DivergentRegion {
  llvm::BasicBlock* head;
  llvm::BasicBlock* exit;
  llvm::SetVector<llvm::BasicBlock*> blocks;
};

struct Differences {
  // All that each of the threads must do for itself: what depends on the indices, its local arrays, its side
  // effects, and everything in a region. A load from one address is not among them.
  llvm::DenseSet<llvm::Value*> values;
  std::vector<DivergentRegion> regions;  // none overlaps another
};

// `indices` are the intrinsics that tell the threads apart, such as that for threadIdx.x. The values in
// `agreed` count as the same for all, whatever they depend on. Nothing if a branch that parts the threads
// lies in no such region.
std::optional<Differences> find_differences(llvm::Function& kernel,
                                            llvm::ArrayRef<llvm::Intrinsic::ID> indices,
                                            const llvm::DenseSet<llvm::Value*>& agreed = {});

// `syncthreads()`: the one side effect that is the same for all the threads of a block.
bool is_block_barrier(const llvm::Instruction& instruction);

}  // namespace kirc
