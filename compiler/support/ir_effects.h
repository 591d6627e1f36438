// What code may do to memory.
#pragma once

#include <llvm/Support/AtomicOrdering.h>

namespace llvm {
class Instruction;
class Value;
}  // namespace llvm

namespace kirc {

// Whether threads may pass data through memory at this instruction: a barrier, fence, atomic or warp
// operation, or code that we cannot see. Calls of defined functions are not looked into.
bool may_synchronise(const llvm::Instruction& instruction);

// The strongest that it has; NotAtomic for an instruction that is not atomic.
llvm::AtomicOrdering ordering_of(const llvm::Instruction& instruction);

// Whether plain loads are all that is ever done with `pointer` and the pointers made from it.
bool is_only_read(const llvm::Value* pointer);

}  // namespace kirc
