// Code that may wait for another thread, or for the host. Numba has no `volatile`, so its users do that with
// plain loads too.
#pragma once

namespace llvm {
class Function;
class Instruction;
}  // namespace llvm

namespace kirc {

struct Waiting {
  bool in_step = false;  // a loop with a barrier or an atomic ends by what it reads
  bool polls = false;    // a loop ends only when a plain load gives another value
  bool spins = false;    // a loop stores nothing until a value changes, other than a lock's
};

// Of the function's own loops, once its variables are in registers.
Waiting waiting_in(llvm::Function& function);

// Whether it may order the thread's accesses with those of another launch or the host: a fence, an atomic
// that is more than relaxed, or code that we cannot see. A block's barrier does not.
bool may_fence(const llvm::Instruction& instruction);

// Whether it is an atomic or volatile read that may tell the thread that data is ready. Counting is not, and
// neither is an update that is made with a loop of compare-and-swap.
bool may_read_flag(const llvm::Instruction& instruction);

}  // namespace kirc
