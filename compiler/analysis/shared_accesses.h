// The accesses through which the threads of a block could pass data without a barrier.
#pragma once

#include <llvm/IR/Instructions.h>

#include <vector>

namespace kirc {

struct Access {
  llvm::Instruction* instruction;
  llvm::Value* pointer;  // null when it may be anywhere
  int64_t bytes;         // 0 when it is not known
  bool reads;
  bool writes;
};

// Of a block or of a warp.
bool is_any_barrier(const llvm::Instruction& instruction);

// Accesses that no barrier parts are in one group. A thread's own memory and constants are left out.
std::vector<std::vector<Access>> accesses_between_barriers(llvm::Function& function);

// Gives one answer for all the pointers into an array, and null for an array that is not known. All dynamic
// shared arrays start at one address, and count as one.
const llvm::Value* array_of(const llvm::Value* pointer);

}  // namespace kirc
